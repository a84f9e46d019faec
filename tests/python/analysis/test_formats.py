"""Each of the packages for files, text and symbols does a real job."""

import io
import zipfile

import pytest

JOBS = {
    "bs4": (
        """
        from bs4 import BeautifulSoup
        [BeautifulSoup("<ul><li class=a>one</li><li>two", parser).select_one("li.a + li").text
         for parser in ("html.parser", "html5lib", "lxml")]
        """,
        ["two", "two", "two"],
    ),
    "html5lib": (
        "pd.read_html(io.StringIO('<table><tr><th>n<tr><td>1<tr><td>2'), flavor='html5lib')[0].n.tolist()",
        [1, 2],
    ),
    "lxml": (
        """
        from lxml import etree, html, objectify
        shop = "<?xml version='1.0' encoding='cp1251'?><shop><n>1</n><n>2</n><name>Чай</name></shop>".encode("cp1251")
        sheet = etree.XSLT(etree.XML(
            "<stylesheet version='1.0' xmlns='http://www.w3.org/1999/XSL/Transform'><output method='text'/>"
            "<template match='/'><value-of select='sum(//n)'/></template></stylesheet>"))
        try:
            etree.XML("<a><b></a>")
        except etree.XMLSyntaxError as error:
            line = error.lineno
        (str(sheet(etree.XML(shop))), objectify.XML(shop).name.text, html.fromstring("<p>a<br>b").text_content()[:], line,
         pd.read_xml(io.StringIO(pd.DataFrame({"n": [4, 5]}).to_xml())).n.tolist())
        """,
        ("3", "Чай", "ab", 1, [4, 5]),
    ),
    "docx": (
        """
        import docx
        plt.plot([1, 2]), plt.savefig("chart.png")
        report = docx.Document()
        report.add_heading("Sales"), report.add_picture("chart.png")
        report.add_table(1, 1).cell(0, 0).text = "Oslo"
        report.save("report.docx")
        report = docx.Document("report.docx")
        report.paragraphs[0].text, len(report.inline_shapes), report.tables[0].cell(0, 0).text
        """,
        ("Sales", 1, "Oslo"),
    ),
    "tabulate": ("pd.DataFrame({'n': [1]}).to_markdown(index=False)", "|   n |\n|----:|\n|   1 |"),
    "pytz": (
        "import datetime, pytz; pytz.timezone('Europe/Oslo').localize(datetime.datetime(2024, 7, 1)).isoformat()",
        "2024-07-01T00:00:00+02:00",
    ),
    "yaml": ("import yaml; yaml.safe_dump(yaml.safe_load('a: &x [1]\\nb: yes'))", "a:\n- 1\nb: true\n"),
    "jinja2": (
        "import jinja2; jinja2.Template('{% for x in xs %}{{ x | e }}{% endfor %}').render(xs=['<', 1])",
        "&lt;1",
    ),
    "styler": ("pd.DataFrame([[1, 2]]).style.background_gradient(axis=None).to_html().count('#023858')", 1),
    "pypdf": (
        """
        import pypdf
        writer = pypdf.PdfWriter()
        for word in ("first", "second"):
            plt.figure().text(0, 0.5, word)
            plt.savefig("page.pdf")
            writer.append("page.pdf")
        writer.write("both.pdf")
        [page.extract_text() for page in pypdf.PdfReader("both.pdf").pages]
        """,
        ["first", "second"],
    ),
    "sympy": (
        """
        from sympy import exp, integrate, lambdify, oo, solve
        from sympy.abc import x
        str(integrate(exp(-x**2), (x, -oo, oo))), str(solve(x**2 - 2)), lambdify(x, x**2)(np.arange(3))
        """,
        ("sqrt(pi)", "[-sqrt(2), sqrt(2)]", [0, 1, 4]),
    ),
    "networkx": (
        """
        import networkx as nx
        roads = pd.DataFrame({"source": list("aab"), "target": list("bcc"), "km": [1, 5, 1]})
        nx.shortest_path(nx.from_pandas_edgelist(roads, edge_attr="km"), "a", "c", weight="km")
        """,
        ["a", "b", "c"],
    ),
    # A sheet of Excel 2, with a number in its first cell.
    "xlrd": (
        """
        import struct, xlrd
        records = [(9, struct.pack("<HH", 2, 16)), (0x42, struct.pack("<H", 1252)), (3, struct.pack("<HH3xd", 0, 0, 2.5)), (10, b"")]
        open("old.xls", "wb").write(b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in records))
        xlrd.open_workbook("old.xls").sheet_by_index(0).cell_value(0, 0)
        """,
        2.5,
    ),
    "metadata": (
        """
        import matplotlib, PIL
        from importlib.metadata import version
        version("matplotlib") == matplotlib.__version__, version("pillow") == PIL.__version__
        """,
        (True, True),
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job(evaluate, name):
    source, expected = JOBS[name]
    assert evaluate(source) == expected


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_workbook_from_one_run_is_read_by_another(run, evaluate, engine):
    table = "pd.DataFrame({'city': ['Oslo', 'Αθήνα'], 'n': [1, 2**40], 'day': pd.to_datetime(['2024-01-02', None])})"
    files = run(f"{table}.to_excel('book.xlsx', sheet_name='Cities', index=False, engine={engine!r})").files
    assert zipfile.ZipFile(io.BytesIO(files["book.xlsx"])).testzip() is None
    source = f"pd.testing.assert_frame_equal(pd.read_excel('book.xlsx', 'Cities'), {table})"
    assert evaluate(source, files=files) is None


def test_a_workbook_takes_a_chart_as_a_picture(run):
    result = run("""
        import openpyxl
        plt.plot([1, 2]), plt.savefig("chart.png")
        book = openpyxl.Workbook()
        book.active.add_image(openpyxl.drawing.image.Image("chart.png"), "B2")
        book.save("book.xlsx")
    """)
    book = zipfile.ZipFile(io.BytesIO(result.files["book.xlsx"]))
    assert book.read("xl/media/image1.png") == result.files["chart.png"]
