"""Runs in the guest: pytest on some files, telling the host of each test, so that a crash loses only one."""

import importlib
import os
import pickle
import site
import sys
import zlib

import pytest

report = tool  # noqa: F821


class Absent(type):
    """Stands in for ctypes, which many files import for a few of their tests. It skips those."""

    def __getattr__(cls, name):
        if name.startswith("_") or name in ("dtype", "pytestmark"):
            raise AttributeError(name)
        return cls()

    def __call__(cls, *_args, **_kwargs):
        if "PYTEST_CURRENT_TEST" in os.environ:
            pytest.skip("it needs ctypes")
        return cls

    __mul__ = __rmul__ = __call__


def read_only_copy(data, return_folder=False, **_options):
    """scikit-learn's tests map a file to get read-only arrays."""
    buffers = []
    pickled = pickle.dumps(data, 5, buffer_callback=buffers.append)
    copy = pickle.loads(pickled, buffers=[bytes(each.raw()) for each in buffers])
    return (copy, "/tmp") if return_folder else copy


def explain(error):
    return " ".join([repr(error)[:1000], *map(explain, getattr(error, "exceptions", ()))])


def compares_images(item):
    code = getattr(getattr(item, "function", None), "__code__", None)
    is_wrapped = code and code.co_qualname.startswith("_pytest_image_comparison")
    return is_wrapped or "baseline_images" in item.fixturenames


class Reporter:
    def __init__(self, finished, sample):
        self.finished, self.sample = set(finished), sample

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid not in self.finished]
        items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % self.sample == 0]
        for item in items:
            if compares_images(item):
                item.add_marker(pytest.mark.skip("it compares with a picture that another FreeType drew"))
            if item.name in ("test_ginput", "test_waitforbuttonpress"):
                item.add_marker(pytest.mark.skip("it waits for a click from another thread"))

    def pytest_collectstart(self, collector):
        if isinstance(collector, pytest.Module):
            report("begin", collector.nodeid)

    def pytest_runtest_logstart(self, nodeid):
        report("begin", nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        done = yield
        if done.when == "call" or not done.passed:
            self.end(done, call.excinfo)
        return done

    def pytest_collectreport(self, report):
        if not report.passed:
            self.end(report, None)

    @staticmethod
    def end(done, raised):
        if hasattr(done, "wasxfail"):
            detail = f"upstream expects it to fail: {done.wasxfail}"
        elif done.skipped:
            detail = done.longrepr[2].removeprefix("Skipped: ")
        else:
            detail = (
                f"{explain(raised.value)}\n{raised.traceback[-1]}" if raised else done.longreprtext[-2000:]
            )
        report("end", done.nodeid, done.outcome, detail)


def main(paths, finished, sample):
    root = site.getsitepackages()[0]
    options = "--assert=plain --capture=sys --tb=no -qq -p no:cacheprovider -p no:faulthandler".split()
    if paths[0].startswith("pandas"):
        options += ["-c", f"{root}/pandas/pyproject.toml", "-o", "addopts=", "--no-strict-data-files"]
    elif paths[0].startswith("scipy"):
        importlib.import_module("scipy._lib._ccallback_c").sine_ctypes = None
    elif paths[0].startswith("sklearn"):
        importlib.import_module("sklearn.utils._testing").create_memmap_backed_data = read_only_copy
    elif paths[0].startswith("statsmodels"):
        options += ["-o", "addopts="]
    elif paths[0].startswith("Tests"):
        os.chdir(root)  # Pillow's tests name their pictures from there
    elif paths[0].startswith("numpy"):
        options += ["-W", "error", "-W", "ignore::PendingDeprecationWarning"]
        # Hypothesis asks the collector who holds a generator, and that does not see the image's objects.
        options += ["-W", "ignore:It looks like `register_random`"]
    sys.modules["ctypes"] = sys.modules["ctypes.util"] = Absent("ctypes", (), {})
    options += [
        "--basetemp=/tmp/pytest",
        "-m",
        "not slow and not xslow and not network",
        "--continue-on-collection-errors",
    ]
    paths = [f"{root}/{path}" for path in paths]
    code = pytest.main([*options, f"--rootdir={root}", *paths], [Reporter(finished, sample)])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise RuntimeError(f"pytest ended with {code!r}")


main(**inputs)  # noqa: F821
