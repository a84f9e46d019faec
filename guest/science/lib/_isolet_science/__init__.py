"""Puts NumPy and pandas into the image, with what they would load on first use, and with their code warm."""

import importlib
import pathlib
import time
import warnings

import numpy as np
from dateutil import parser

_PRELOADED = """
    numpy.char numpy.fft numpy.lib.recfunctions numpy.linalg numpy.ma numpy.polynomial numpy.random numpy.rec
    numpy.strings numpy.typing pandas pandas.core.methods.to_dict pandas.core.reshape.reshape
    pandas.io.formats.csvs pandas.io.formats.html pandas.io.formats.string dateutil.relativedelta dateutil.rrule
    _isolet.columns
"""
# The interpreter specialises an instruction on its second pass, and changes its mind only after some dozens.
_ROUNDS = 20


class _Calendar(parser.parserinfo):
    """Reads a two-digit year by today's date. The default parser would keep the image's."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year < 100:
            self._year = time.localtime().tm_year
            self._century = self._year // 100 * 100
        return int(super().convertyear(year, century_specified))


def prepare() -> None:
    parser.DEFAULTPARSER.info = _Calendar()
    for name in _PRELOADED.split():
        importlib.import_module(name)
    from . import rehearsal

    with warnings.catch_warnings(action="error"):
        for _ in range(_ROUNDS):
            rehearsal.arrays()
            rehearsal.tables(pathlib.Path("/tmp/table.csv"))


def new_global_generator() -> object:
    """Forgets what a set-up did to `numpy.random`, and returns the capsule whose state seed.c fills."""
    generator = np.random.MT19937(0)
    np.random.set_bit_generator(generator)
    np.random.seed(0)
    return generator.capsule
