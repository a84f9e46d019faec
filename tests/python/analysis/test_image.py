"""The analysis image does what the others do, in C++ code too."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import isolet
from cli.command import output
from support import value_of

ROOT = Path(__file__).parents[3]
CHART = """
import io, matplotlib.pyplot as plt
plt.plot([1, 3, 2])
plt.title("A chart")
plt.savefig(file := io.BytesIO())
plt.close()
"""
THROW = """
from matplotlib import _path
def throw():
    try:
        _path.affine_transform([[[1.0]]], None)
    except ValueError:
        return 1
"""


def test_the_command_selects_it():
    assert output("run", "--image", "analysis", "-c", CHART + "print(file.getvalue()[1:4])") == "b'PNG'\n"


@pytest.mark.parametrize("mode", ["reset", "cow", "copy"])
def test_nothing_reaches_the_next_run(mode):
    source = (
        CHART
        + THROW
        + "plt.rcParams['lines.linewidth'] = 9\nsum(throw() for _ in range(5000)), file.getvalue()"
    )
    with isolet.Engine(image="analysis", restore=mode, verify=True) as engine:
        ((caught, _),) = {value_of(engine.run(source)) for _ in range(3)}
    assert caught == 5000


def test_a_chart_imports_nothing_and_the_namespace_is_clean(analysis):
    source = f"""
import sys
names, before = sorted(globals()), set(sys.modules)
import bs4, jinja2, networkx, openpyxl, pypdf, seaborn, sympy, xlsxwriter, yaml
{CHART}
names, sorted(set(sys.modules) - before)
"""
    assert value_of(analysis.run(source)) == (isolet.run("import sys\nsorted(globals())").value, [])


def test_each_run_has_new_random_numbers(evaluate):
    assert len({evaluate("np.random.rand()") for _ in range(3)}) == 3
    assert evaluate("np.random.rand()", seed=1) == evaluate("np.random.rand()", seed=1)


@pytest.mark.parametrize(
    "source",
    [
        THROW + "while True: throw()",
        "from matplotlib import _path\n_path.points_in_path(np.zeros((10**5, 2)), 0, plt.Polygon(np.random.rand(10**6, 2)).get_path(), None)",
        "import scipy.linalg\nscipy.linalg.eig(np.random.rand(1500, 1500))",
        "import sklearn.svm\nsklearn.svm.SVC(C=1e9, cache_size=1).fit(np.random.rand(9999, 2), np.arange(9999) % 2)",
    ],
    ids=["throws", "one call", "LAPACK", "libsvm"],
)
def test_the_cpu_limit_holds_in_native_code(run, source):
    result = run(source, limits=isolet.Limits(cpu=1))
    assert (result.error.kind, result.stats.cpu < 2) == ("cpu", True)


def test_the_default_memory_limit_has_room_for_a_large_csv(evaluate):
    rows = "".join(f"{i},shop {i % 50},2024-01-{i % 28 + 1:02},{i * 0.37:.2f}\n" for i in range(900_000))
    assert len(rows) > 30e6
    source = "table = pd.read_csv('big.csv', header=None)\ntable.groupby(1)[3].sum().plot.bar()\nlen(table)"
    assert evaluate(source, files={"big.csv": rows.encode()}) == 900_000


def test_a_figure_outlasts_a_turn_a_fork_and_a_dump(analysis):
    with analysis.session() as session:
        value_of(
            session.run(
                "import io, matplotlib.pyplot as plt\nfigure, axes = plt.subplots()\n_ = axes.plot([1, 2])"
            )
        )
        source = (
            "axes.set_title('later', style='italic')\nfigure.savefig(file := io.BytesIO())\nfile.getvalue()"
        )
        with session.fork() as twin, analysis.load_session(session.dump()) as loaded:
            (png,) = {value_of(each.run(source)) for each in (session, twin, loaded)}
    assert png.startswith(b"\x89PNG")


def test_the_wheel_holds_the_image_its_code_and_its_licences(tmp_path):
    subprocess.run(
        [ROOT / "cmake/make-image-wheel", "analysis", ROOT / "build/analysis", tmp_path], check=True
    )
    (path,) = tmp_path.glob("isolet_analysis-*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(tmp_path)
        licences = " ".join(name for name in wheel.namelist() if ".dist-info/licenses/" in name)
    assert [
        name
        for name in ("pandas", "matplotlib", "FTL", "harfbuzz", "sympy", "scipy", "openblas", "parquet")
        if name not in licences
    ] == []
    places = {"ISOLET_HOME": f"{tmp_path}/isolet/lib/isolet", "ISOLET_CACHE": f"{tmp_path}/cache"}
    command = [
        ROOT / "build/isolet",
        "run",
        "--image",
        "analysis",
        "-c",
        CHART + "print(file.getvalue()[1:4])",
    ]
    done = subprocess.run(command, env=os.environ | places, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "b'PNG'\n")


def test_no_method_has_a_signature_that_would_trap():
    guest = subprocess.check_output([ROOT / "deps/get", "analysis-guest"], text=True).strip()
    subprocess.run(
        [sys.executable, "-B", ROOT / "deps/science/methods.py", f"{guest}/guest.wasm"], check=True
    )


def test_the_example_does_a_whole_job_and_goes_on_in_another_process(analysis, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/analysis/chat.py", tmp_path], text=True
    )
    hot = {
        place: float(cups)
        for place, cups in re.findall(r"30 +(\w+) +([\d.]+)", printed.split("30 degrees")[1])
    }
    assert hot == pytest.approx({"harbour": 120 + 9 * 30, "station": 120 + 3 * 30}, rel=0.01)
    source = """
import pandas, PIL.Image
{name: len(sheet) for name, sheet in pandas.read_excel("report.xlsx", None).items()}, PIL.Image.open("chart.png").format
"""
    files = {name: (tmp_path / name).read_bytes() for name in ("report.xlsx", "chart.png")}
    assert value_of(analysis.run(source, files=files)) == ({"Months": 12, "Model": 3}, "PNG")
