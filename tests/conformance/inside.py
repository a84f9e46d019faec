"""Runs in the guest: those tests of one module of CPython's suite that the host wants."""

import importlib
import os
import re
import sys
import types
import unittest
from unittest import mock

report = tool  # noqa: F821
# These import a C module of CPython's test build at the top, but few of their tests use it.
NEEDS_LITTLE_C = """
    test_bytes test_class test_code test_compile test_dis test_import test_marshal test_monitoring
    test_opcache test_pkgutil test_traceback test_types
""".split()
# Upstream's event loop needs a socket, and ours does not.
NEEDS_ONLY_A_LOOP = "test_asyncgen test_asyncio test_contextlib_async test_sys_settrace".split()
LACKS = re.compile(r"this sandbox (?:has no|cannot) [\w ]+|No module named '_test\w+'")


class Result(unittest.TestResult):
    """Tells the host of each test as it goes, so that a crash loses only one."""

    def startTest(self, test):
        report("begin", test.id())
        super().startTest(test)

    def addSuccess(self, test):
        report("end", test.id(), "passed", "")

    def addExpectedFailure(self, test, error):
        report("end", test.id(), "skipped", "CPython expects it to fail")

    def addUnexpectedSuccess(self, test):
        report("end", test.id(), "failed", "CPython expects it to fail")

    def addSkip(self, test, reason):
        if not hasattr(test, "test_case"):  # a subtest
            report("end", test.id(), "skipped", str(reason))

    def addError(self, test, error):
        if lack := LACKS.search(str(error[1])):
            report("end", test.id(), "skipped", lack[0])
        else:
            report("end", test.id(), "failed", ascii_text(self._exc_info_to_string(error, test)))

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)


def ascii_text(text):
    return text[-4000:].encode("ascii", "backslashreplace").decode()


def prune(suite):
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            prune(test)
    suite._tests = [
        test for test in suite if isinstance(test, unittest.TestSuite) or report("wants", test.id())
    ]
    return suite


def make_stand_in(name):
    """A module whose every attribute skips the test that calls it."""

    def skip(*_args, **_kwargs):
        raise unittest.SkipTest(f"No module named {name!r}")

    def attribute(wanted):
        if wanted.startswith("__"):
            raise AttributeError(wanted)
        return type(wanted, (), {"__new__": skip})

    module = types.ModuleType(name)
    module.__getattr__ = attribute
    return module


def load(module):
    """Keeps a module from skipping all of its tests for what only some of them need."""
    from test import support
    from test.libregrtest.utils import setup_threading_excepthook

    support.verbose, support.use_resources = 0, []
    setup_threading_excepthook()
    # These two would ask a C module of the test build.
    support.has_no_debug_ranges = lambda: False
    support.skip_if_suppress_immortalization = lambda: lambda test: test
    if module in NEEDS_ONLY_A_LOOP:
        needs_socket = support.requires_working_socket()
        support.requires_working_socket = lambda module=False: needs_socket
    if module in ("test_argparse", "test_getopt", "test_optparse"):
        with mock.patch.object(support, "has_subprocess_support", True):
            importlib.import_module("test.test_tools")
    absent = ["_testcapi", "_testinternalcapi", "_testlimitedcapi", "_testsinglephase", "_testmultiphase"]
    used = []
    try:
        while True:
            try:
                return unittest.TestLoader().loadTestsFromModule(importlib.import_module(f"test.{module}"))
            except (unittest.SkipTest, ModuleNotFoundError) as error:
                name = next((name for name in absent if name in str(error) and name not in used), None)
                if not name or module not in NEEDS_LITTLE_C:
                    raise
                used.append(name)
                sys.modules[name] = make_stand_in(name)
    finally:
        for name in used:
            sys.modules.pop(name, None)


def main(module):
    sys.path[0] = "/workspace/lib"
    os.mkdir("/tmp/work")
    os.chdir("/tmp/work")
    try:
        suite = load(module)
    except (unittest.SkipTest, ModuleNotFoundError) as reason:
        if isinstance(reason, ModuleNotFoundError) and not LACKS.search(str(reason)):
            raise
        report("end", f"test.{module}", "skipped", str(reason))
    else:
        prune(suite).run(Result())


main(inputs["module"])  # noqa: F821
