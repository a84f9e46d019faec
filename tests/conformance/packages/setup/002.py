"""Imported once, so that no run compiles them."""

for _name in "pytest _pytest.pytester hypothesis.strategies hypothesis.extra.numpy pandas._testing numpy.testing".split():
    __import__(_name)
