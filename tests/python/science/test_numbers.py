"""Where 32 bits, or the lack of a system, could give a wrong number."""

import runpy
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("np.arange(100_000).sum()", 4_999_950_000),
        ("np.power(10, 12)", 10**12),
        ("np.square(100_000)", 10**10),
        ("np.array([100_000]) ** 2", [10**10]),
        ("np.full(3, 2**30, np.int32).cumsum()[-1]", 3 * 2**30),
        ("np.full(5, 200, np.uint8).prod()", 200**5),
        ("np.ones(2, bool) * 2**40", [2**40] * 2),
        ("np.array([3e9]).astype(int)", [3 * 10**9]),
        ("np.strings.str_len(['abc', 'de']) * 2**31", [3 * 2**31, 2**32]),
        ("np.strings.find(np.array(['abc', 'x'], 'T'), 'c')", [2, -1]),
        ("np.random.binomial(2**40, 1, 2)", [2**40] * 2),
        ("np.random.multinomial(2**40, [1, 0])", [2**40, 0]),
        ("np.repeat([1, 2], np.array([2, 1]))", [1, 1, 2]),
        ("np.random.default_rng(0).choice(10**10, 2, replace=False)", [2697867137, 6369616872]),
        ("pd.Series([1] * 65536).rank().iloc[0]", 32768.5),
        ("pd.Series([2**30] * 4).sum()", 2**32),
        ("pd.Series(range(3)).iloc[np.array([2, -3])]", [2, 0]),
    ],
)
def test_the_default_integer_has_64_bits(evaluate, source, expected):
    assert evaluate(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "np.repeat(np.arange(65536), 65536)",
        "np.repeat(np.arange(4), [2**30] * 4)",
        *(f"table.merge(table, '{how}', 'key')" for how in ("inner", "left", "outer")),
    ],
)
def test_a_result_of_2_to_the_32_items_is_refused(science, source):
    table = "import numpy as np, pandas as pd\ntable = pd.DataFrame({'key': np.arange(93000) % 2})\n"
    assert science.run(table + source).error.type == "MemoryError"


@pytest.mark.parametrize(
    "index", ["[2**32 + 1]", "np.array([-2**32 + 1])", "np.array([2**32 - 1], np.uint32)"]
)
@pytest.mark.parametrize(
    "use",
    [
        "a[i]",
        "a.flat[i]",
        "a.take(i)",
        "a.put(i, 0)",
        "a[:1].repeat(i)",
        "np.add.at(a, i, 1)",
        "np.add.reduceat(a, i)",
        "np.bincount(i)",
        "np.choose(i, a)",
        "np.delete(a, i)",
        "np.insert(a, i, 0)",
        "np.partition(a, i)",
        "np.ravel_multi_index([i], 3)",
        "np.take_along_axis(a, np.array(i), 0)",
        "np.unravel_index(i, 3)",
        "pd.Series(a).iloc[i]",
        "pd.Series(a).take(i)",
        "pd.Series(a).iloc.__setitem__(i, 0)",
        "pd.DataFrame(np.eye(3)).iloc[i]",
        "pd.DataFrame(np.eye(3)).iloc[:, i]",
        "pd.DataFrame(np.eye(3)).iloc[i, i]",
        "pd.DataFrame(np.eye(3)).take(i)",
        "pd.Index(a).take(i)",
        "pd.RangeIndex(3)[i]",
        "pd.RangeIndex(3).take(i)",
        "pd.array(a).take(i)",
        "pd.Categorical(a).take(i, allow_fill=True)",
    ],
)
def test_an_index_past_32_bits_raises(science, use, index):
    error = science.run(f"import numpy as np, pandas as pd\na, i = np.arange(3), {index}\n{use}").error
    assert error
    assert error.type in ("IndexError", "OverflowError") or "Cannot cast" in error.message, error


@pytest.mark.parametrize(
    ("source", "raised"),
    [
        ("np.linalg.inv(np.ones((2, 2)))", "LinAlgError"),
        ("np.linalg.cholesky(-np.eye(2))", "LinAlgError"),
        ("np.seterr(all='raise'); np.array([1]) // 0", "FloatingPointError"),
        ("np.ones(2**27)", "MemoryError"),
    ],
)
def test_errors_are_raised(science, source, raised):
    assert raised in science.run("import numpy as np\n" + source).error.traceback


def test_running_out_of_memory_in_cxx_is_the_memory_limit(science):
    assert science.run("import numpy as np\nnp.fft.rfft(np.ones(15_000_017))").error.kind == "memory"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_matrix_products_of_any_shape_and_layout(evaluate, dtype):
    source = """
        rng = np.random.default_rng(1)
        layouts = [np.copy, np.asfortranarray, lambda x: x[::-1, ::-1].copy()[::-1, ::-1], lambda x: x.repeat(2, 1)[:, ::2]]
        shapes = [*rng.integers(0, 11, (150, 3)), (131, 259, 9), (5, 513, 18)]
        wrong = []
        for m, n, p in shapes:
            a, b = rng.integers(-9, 9, (m, n)), rng.integers(-9, 9, (n, p))
            x, y, out = (layouts[rng.integers(4)](each.astype(dtype)) for each in (a, b, np.ones((m, p))))
            if not all(np.array_equal(c, a @ b) for c in (x @ y, np.dot(x, y), np.matmul(x, y, out=out))):
                wrong.append((m, n, p))
        wrong
    """
    assert evaluate(source, inputs={"dtype": dtype}) == []


def test_arrays_go_to_files_and_back(evaluate):
    source = """
        np.save("a.npy", np.arange(3))
        with open("b", "wb") as file:
            file.write(b"<"), np.array([65, 66], "u1").tofile(file), file.write(b">")
        np.load("a.npy"), open("b").read(), np.fromfile("b", "u1", offset=1)
    """
    assert evaluate(source) == ([0, 1, 2], "<AB>", [65, 66, 62])


def test_a_two_digit_year_is_read_by_todays_date(evaluate):
    source = """
        last = pd.Timestamp.now().year + 49
        [pd.Timestamp(f"5 March {year % 100:02}").year - last for year in (last, last + 1)]
    """
    assert evaluate(source) == [0, -99]


def test_every_method_has_the_signature_of_its_flags():
    folder = subprocess.check_output([ROOT / "deps/get", "science-guest"], text=True).strip()
    subprocess.run(
        [sys.executable, "-B", ROOT / "deps/science/methods.py", f"{folder}/guest.wasm"], check=True
    )


def test_no_attribute_or_method_traps(evaluate):
    """A function with the wrong signature traps as it is entered, whatever it is given."""
    source = """
        import contextlib, warnings
        warnings.simplefilter("ignore")
        a = np.arange(4.0)
        samples = [a, a.flat, a.flags, a.dtype, np.dtype("T"), np.nditer(a), np.broadcast(a, a), np.add,
                   np.busdaycalendar(), np.zeros(1, "i,i")[0], np.datetime64(1, "D"), np.timedelta64(1, "D"),
                   *(kind(1) for kind in (np.bool, np.int8, np.int64, np.half, np.double, np.cdouble, np.str_)),
                   pd.Timestamp(0), pd.Timedelta(1), pd.NaT, pd.NA, pd.Interval(0, 1), pd.offsets.BDay()]
        tried = 0
        for sample in samples:
            for name in sorted(set(dir(sample)) - {"__class__", "__init__", "__setstate__", "close", "resize"}):
                for use in (lambda x: x(), lambda x: x(0), lambda x: setattr(sample, name, x)):
                    tried += 1
                    with contextlib.suppress(Exception):
                        use(getattr(sample, name))
        tried
    """
    assert evaluate(source) > 5000


@pytest.mark.parametrize(
    ("parameters", "target", "code", "harmless"),
    [
        ("A *, B *, C *", "PyCFunction", "METH_VARARGS | METH_KEYWORDS, NULL}", True),
        ("A *, B *, C *", "PyCFunction", "METH_VARARGS, NULL}, {f, METH_KEYWORDS}", False),
        ("A *", "PyCFunction", "METH_NOARGS}", False),
        ("A *", "getter", "NULL}", False),
    ],
)
def test_the_build_refuses_a_cast_that_would_trap(parameters, target, code, harmless):
    warning = f"a.c:1:2: warning: cast from 'A *(*)({parameters})' (aka 'x') to '{target}' (aka 'y') converts\t{code}"
    assert runpy.run_path(ROOT / "deps/science/casts.py")["is_harmless"](warning) is harmless
