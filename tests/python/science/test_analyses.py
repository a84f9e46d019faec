"""Analyses print what native pandas prints."""

import pytest

from science.analyses import ANALYSES, files

START = "import numpy as np, pandas as pd\npd.set_option('display.width', 200, 'display.max_columns', 30)\n"


@pytest.mark.parametrize("name", ANALYSES)
def test_it_prints_what_native_pandas_prints(name, science, pd, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for path, content in files().items():
        (tmp_path / path).write_bytes(content)
    exec(START + ANALYSES[name], {})
    result = science.run(START + ANALYSES[name], files=files())
    assert (result.error, result.stderr) == (None, "")
    assert result.stdout == capsys.readouterr().out
    assert len(result.stdout) > 200


def test_the_versions_are_the_same(evaluate, pd):
    assert (
        evaluate("import importlib.metadata as m\npd.__version__, m.version('pandas')")
        == (pd.__version__,) * 2
    )


def test_a_csv_of_50_mb_fits_the_default_limits(evaluate):
    rows = [
        f"{n},2024-03-{n % 28 + 1:02} 10:00:00,shop {n % 50},{n % 7},{n % 900}.25,a short note\n"
        for n in range(9_000)
    ]
    copies = 50_000_000 // len("".join(rows)) + 1
    csv = "id,when,shop,count,price,note\n" + "".join(rows) * copies
    source = "pd.read_csv('large.csv', parse_dates=['when']).groupby('shop')['count'].sum()['shop 3']"
    expected = copies * sum(n % 7 for n in range(3, 9_000, 50))
    assert evaluate(source, files={"large.csv": csv.encode()}) == expected
