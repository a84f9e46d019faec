"""Frames as a notebook shows them."""

import pytest

import isolet

FRAME = "import numpy as np, pandas as pd\ndf = pd.DataFrame({f'column_{n}': np.arange(400_000) for n in range(12)})\n"


@pytest.mark.parametrize("returns", ["text", "brief"])
@pytest.mark.parametrize("value", ["df", "{'rows': (df,)}"])
def test_a_large_frame_is_a_short_text_with_every_column(science, returns, value):
    result = science.run(FRAME + value, returns=returns, limits=isolet.Limits(message=1 << 30))
    assert (result.value_is_repr, len(result.value) < 3000) == (True, True)
    assert all(part in result.value for part in ("column_6", "399999", "[400000 rows x 12 columns]"))


def test_a_brief_value_is_still_data(science):
    assert science.run(FRAME + "df.shape, df.values[0, :2]", returns="brief").value == ((400_000, 12), [0, 0])
    assert science.run(FRAME + "df.values", returns="brief").value.startswith("array([[")


def test_a_displayed_frame_has_html(science):
    result = science.run(FRAME + "display(df.head(2))\npd.get_option('display.max_columns')")
    [bundle] = result.displays
    assert (result.value, "<th>column_11</th>" in bundle["text/html"]) == (0, True)
