"""NumPy's and pandas's objects cross as plain data, from either side."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import isolet
from support import value_of

DAY = datetime(2024, 2, 29)
CASES = {
    "np.int8(3), np.float32(0.5), np.True_, np.str_('a'), np.longdouble(2)": (3, 0.5, True, "a", 2.0),
    "np.arange(4).reshape(2, 2)": [[0, 1], [2, 3]],
    "{np.int64(1): np.zeros(1, 'i,f')}": {1: [(0, 0.0)]},
    "np.array(['2024-02-29', 'NaT'], 'M8[ns]'), np.datetime64('2024-02-29')": (
        [DAY, None],
        date(2024, 2, 29),
    ),
    "np.timedelta64(2000, 'ns')": timedelta(microseconds=2),
    "np.ma.array([1, 2], mask=[0, 1])": [1, None],
    "pd.NA, pd.NaT, pd.Timedelta('1h')": (None, None, timedelta(hours=1)),
    "pd.Period('2024-02'), pd.Interval(0, 1)": ("2024-02", "(0, 1]"),
    "pd.Timestamp('2024-02-29', tz='Asia/Tokyo')": DAY.replace(tzinfo=ZoneInfo("Asia/Tokyo")),
    "pd.Index(['a']), pd.Categorical(['b']), pd.array([1, None])": (["a"], ["b"], [1, None]),
    "pd.Series([3, 1, 2]).sort_values()": [1, 2, 3],
    "pd.Series([7, 7, 8]).value_counts(), pd.Series({'a': 1})": ([2, 1], {"a": 1}),
    "pd.DataFrame({'year': [2024], 'n': [1]}).groupby('year').n.sum()": {2024: 1},
    "pd.Series([1, 2], ['a', 'a'])": [("a", 1), ("a", 2)],
    "pd.DataFrame({'n': [1, 2], 'at': pd.to_datetime(['2024-02-29', None])})": [
        {"n": 1, "at": DAY},
        {"n": 2, "at": None},
    ],
    "pd.DataFrame({'a': ['x'], 'b': [1], 'n': [0.5]}).groupby(['a', 'b']).sum()": [
        {"a": "x", "b": 1, "n": 0.5}
    ],
    "pd.DataFrame({'n': [1]}, ['count'])": [{"index": "count", "n": 1}],
    "pd.DataFrame(), pd.Series()": ([], []),
}


@pytest.mark.parametrize("source", CASES)
def test_from_the_guest(evaluate, source):
    assert repr(evaluate(source)) == repr(CASES[source])


@pytest.mark.parametrize("source", CASES)
def test_from_the_host(pd, source):
    given = eval(source, {"pd": pd, "np": pytest.importorskip("numpy")})
    assert value_of(isolet.run("given", inputs={"given": given})) == CASES[source]


def test_a_frame_goes_to_a_tool_and_back(evaluate):
    source = (
        "frame = pd.DataFrame({'a': [1, 2**40], 'b': ['x', 'y']})\npd.DataFrame(echo(frame)).equals(frame)"
    )
    assert evaluate(source, tools={"echo": lambda rows: rows}) is True


def test_no_column_is_lost_to_a_twin(science):
    source = "import pandas as pd\nframe = pd.DataFrame([[1, 2]], columns=['a', 'a'])\n"
    assert "same name" in science.run(source + "echo(frame)", tools={"echo": print}).error.message
    assert science.run(source + "frame").value_is_repr
