"""Figures are shown as a notebook shows them."""

import io

import pytest
from PIL import Image

from support import value_of

DRAW = "plt.figure(figsize=({}, 1)).add_axes((0, 0, 1, 1)).axis('off')\n"


def inches(result):
    """The width of each picture that was shown."""
    value_of(result)
    return [Image.open(io.BytesIO(bundle["image/png"])).width // 100 for bundle in result.displays]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        (DRAW.format(2) + DRAW.format(3), [2, 3]),
        (DRAW.format(2) + "plt.show()\nassert not plt.get_fignums()\n" + DRAW.format(3), [2, 3]),
        (DRAW.format(2) + DRAW.format(3) + "plt.gcf().show()", [3, 2]),
        (DRAW.format(2) + "plt.savefig('chart.png')\nplt.close()", []),
        (DRAW.format(2) + "display(plt.gcf())\nplt.close()", [2]),
        ("_ = plt.figure()", []),
        ("import IPython.display\nplt.ion()\n" + DRAW.format(2), [2]),
        ("plt.switch_backend('agg')\n" + DRAW.format(2), []),
        ("from PIL import Image\ndisplay(Image.new('RGB', (400, 1)))", [4]),
    ],
)
def test_what_is_shown(run, source, shown):
    assert inches(run(source + "\nNone")) == shown


def test_each_turn_shows_its_own_figures(analysis):
    sources = [
        "import matplotlib.pyplot as plt\n" + DRAW.format(2) + "kept = plt.gcf()",
        "",
        DRAW.format(3),
        "display(kept)",
    ]
    with analysis.session() as session:
        assert [inches(session.run(source + "\nNone")) for source in sources] == [[2], [], [3], [2]]


@pytest.mark.parametrize("place", [300, 10**6])
def test_a_label_far_outside_leaves_the_figure_its_own_size(run, place):
    assert inches(run(f"plt.figure(figsize=(3, 2))\n_ = plt.text({place}, {place}, 'far')")) == [3]


def test_a_figure_that_cannot_be_drawn_says_why_and_spoils_no_later_turn(analysis):
    with analysis.session() as session:
        result = session.run("import matplotlib.pyplot as plt\n_ = plt.title('$x^^$')")
        assert "raised ValueError" in result.stderr
        assert [list(bundle) for bundle in result.displays] == [["text/plain"]]
        assert inches(session.run("import matplotlib.pyplot as plt\n" + DRAW.format(3) + "None")) == [3]
