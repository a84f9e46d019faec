"""Puts the analysis image's packages into it, with what they would load on first use, and with their code warm."""

import importlib
import os
import sys
import warnings

from _isolet import threads

# Every native package is imported without being listed here.
_PRELOADED = """
    matplotlib.pyplot matplotlib.backends.backend_pdf matplotlib.backends.backend_svg mpl_toolkits.axes_grid1
    PIL.Image PIL.ImageChops PIL.ImageDraw PIL.ImageEnhance PIL.ImageFilter PIL.ImageFont PIL.ImageOps PIL.ImageStat
    pandas.plotting._matplotlib seaborn seaborn.objects
    bs4 docx html5lib jinja2 lxml.html networkx openpyxl pypdf pytz sympy tabulate xlrd xlsxwriter yaml
    pydantic.dataclasses pydantic.functional_serializers pydantic.networks pydantic.root_model pydantic.validate_call_decorator
    scipy.cluster scipy.constants scipy.fft scipy.integrate scipy.interpolate scipy.io scipy.ndimage scipy.optimize
    scipy.linalg._matfuncs_inv_ssq scipy.signal scipy.spatial scipy.stats
    sklearn.cluster sklearn.compose sklearn.datasets sklearn.decomposition sklearn.ensemble
    sklearn.feature_extraction.text sklearn.feature_selection sklearn.impute sklearn.inspection sklearn.manifold
    sklearn.mixture sklearn.naive_bayes sklearn.neural_network sklearn.pipeline
    statsmodels.api statsmodels.formula.api statsmodels.stats.multicomp
    pandas.io.formats.excel pandas.io.formats.style
"""
_ROUNDS = 2
_ROUNDS_OF_COMMONEST = 8


def _import_matplotlib() -> None:
    """It makes a folder for its settings, which would otherwise be among a program's files."""
    os.environ["MPLCONFIGDIR"] = "/tmp"
    import matplotlib.font_manager

    matplotlib.get_configdir()
    del os.environ["MPLCONFIGDIR"]
    threads.run_waiting()  # the font manager's cancelled timer
    matplotlib.use("module://_isolet_analysis.backend")


def prepare() -> None:
    _import_matplotlib()
    native = [
        name for name in sys.builtin_module_names if "." in name and not name.startswith(("numpy", "pandas"))
    ]
    for name in (*_PRELOADED.split(), *native):
        importlib.import_module(name)
    sys.modules["PIL.Image"].init()
    vars(sys.modules["scipy.io._fast_matrix_market"])["PARALLELISM"] = 1
    from . import backend, parquet, rehearsal

    parquet.install()
    with warnings.catch_warnings(action="error"):
        for _ in range(_ROUNDS):
            rehearsal.charts()
            rehearsal.documents()
            rehearsal.records()
            rehearsal.models()
        for _ in range(_ROUNDS_OF_COMMONEST):
            rehearsal.commonest()
    backend.install()
