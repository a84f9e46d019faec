"""matplotlib, seaborn and Pillow draw, and the errors of their C and C++ are Python's."""

import io
from xml.etree import ElementTree

import pytest
from PIL import Image

# Each is drawn, and must leave ink inside its axes.
CHARTS = [
    "plt.plot(x, np.sin(x), '--o')",
    "plt.scatter(x, x**2, c=x, s=x * 9)",
    "plt.hist(grid.ravel(), hatch='/')",
    "plt.pie([1, 2, 3], autopct='%.0f%%', shadow=True)",
    "plt.boxplot(grid); plt.violinplot(grid)",
    "plt.errorbar(x, x, yerr=1); plt.fill_between(x, x)",
    "plt.imshow(grid, interpolation='lanczos')",
    "plt.imshow(np.dstack([grid, grid, grid]))",
    "plt.pcolormesh(grid, shading='gouraud')",
    "plt.clabel(plt.contour(grid))",
    "[plt.contourf(grid, algorithm=name) for name in ('serial', 'threaded', 'mpl2005', 'mpl2014')]",
    "plt.tricontourf(*grid[:3]); plt.triplot(*grid[:2])",
    "plt.hexbin(*grid[:2], gridsize=4)",
    "plt.quiver(grid, grid); plt.streamplot(x, x, grid, grid)",
    "plt.specgram(np.tile(grid.ravel(), 9))",
    "plt.text(0.1, 0.5, r'$\\int_0^\\infty \\frac{\\alpha}{\\sqrt{x}}$', size=30, rotation=20)",
    "plt.subplot(projection='polar').bar(x, x)",
    "plt.subplot(projection='3d').plot_surface(*np.meshgrid(x, x), grid)",
    "plt.style.use('ggplot'); plt.loglog(x, x); plt.gcf().set_layout_engine('constrained')",
    "table.set_index(pd.date_range('2024-01-01', periods=12))[['a', 'b']].plot.area()",
    "table.groupby('kind').a.mean().plot.barh()",
    "sns.set_theme(); sns.lineplot(table, x='kind', y='a')",
    "sns.boxplot(table, x='kind', y='a'); sns.swarmplot(table, x='kind', y='a')",
    "sns.violinplot(table, x='kind', y='a')",
    "sns.regplot(table, x='a', y='b')",
    "sns.kdeplot(table, x='a', y='b', fill=True)",
    "sns.heatmap(grid, annot=True)",
    "sns.pairplot(table, hue='kind')",
    "import networkx as nx; nx.draw(nx.petersen_graph(), with_labels=True)",
]


@pytest.mark.parametrize("chart", CHARTS)
def test_a_chart_is_drawn_in_each_format(evaluate, chart):
    png, svg, pages = evaluate(f"""
        import pypdf, seaborn as sns
        x, grid = np.arange(1.0, 13), np.random.default_rng(0).random((12, 12))
        table = pd.DataFrame({{"a": grid[0], "b": grid[1], "kind": list("xyz") * 4}})
        {chart}
        files = {{kind: io.BytesIO() for kind in ("png", "svg", "pdf")}}
        for kind, file in files.items():
            plt.savefig(file, format=kind)
        plt.close()
        files["png"].getvalue(), files["svg"].getvalue(), len(pypdf.PdfReader(files["pdf"]).pages)
    """)
    picture = Image.open(io.BytesIO(png)).convert("L")
    darkest, lightest = picture.crop(
        [side * part // 4 for part in (1, 3) for side in picture.size]
    ).getextrema()
    assert lightest - darkest > 50
    assert (ElementTree.fromstring(svg).tag, pages) == ("{http://www.w3.org/2000/svg}svg", 1)


def test_a_saved_chart_has_its_colours_and_is_the_only_file(run):
    result = run("""
        plt.figure(figsize=(2, 1), dpi=50).add_axes((0, 0, 1, 1), xlim=(0, 2), ylim=(0, 1))
        plt.bar([0.5, 1.5], [1, 1], width=1, color=["#ff0000", "#0000ff"])
        plt.savefig("chart.png")
    """)
    assert list(result.files) == ["chart.png"]
    picture = Image.open(io.BytesIO(result.files["chart.png"])).convert("RGB")
    assert picture.size == (100, 50)
    assert [picture.getpixel((x, 25)) for x in (25, 75)] == [(255, 0, 0), (0, 0, 255)]


def test_latin_greek_and_cyrillic_have_glyphs(run, evaluate):
    source = """
        import pypdf
        plt.figure().text(0, 0.5, title)
        plt.savefig("chart.png")
        plt.rcParams["pdf.fonttype"] = 42
        plt.savefig("chart.pdf")
        pypdf.PdfReader("chart.pdf").pages[0].extract_text()
    """
    assert evaluate(source, inputs={"title": "Größe Ελλάδα Москва"}) == "Größe Ελλάδα Москва"
    assert "missing from font" in run(source, inputs={"title": "東京"}).stderr


def test_a_font_can_be_added(evaluate):
    font = evaluate("""
        from fontTools.fontBuilder import FontBuilder
        from fontTools.pens.ttGlyphPen import TTGlyphPen
        pen, font = TTGlyphPen(None), FontBuilder(1000)
        pen.moveTo((0, 0)), pen.lineTo((500, 900)), pen.lineTo((900, 0)), pen.closePath()
        font.setupGlyphOrder([".notdef", "east"])
        font.setupCharacterMap({ord("東"): "east"})
        font.setupGlyf(dict.fromkeys([".notdef", "east"], pen.glyph()))
        font.setupHorizontalMetrics(dict.fromkeys([".notdef", "east"], (1000, 0)))
        font.setupHorizontalHeader(ascent=900, descent=-100)
        font.setupNameTable({"familyName": "East", "styleName": "Regular"})
        font.setupOS2(), font.setupPost()
        font.save(file := io.BytesIO())
        file.getvalue()
    """)
    source = """
        from matplotlib import font_manager
        font_manager.fontManager.addfont("east.ttf")
        plt.rcParams["font.family"] = ["DejaVu Sans", "East"]
        plt.title("a 東")
        plt.savefig("chart.png")
    """
    assert evaluate(source, files={"east.ttf": font}) is None


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "TIFF"])
def test_pillow_reads_and_writes_what_the_hosts_does(evaluate, kind):
    Image.new("RGB", (32, 16), (200, 30, 60)).save(given := io.BytesIO(), kind)
    source = """
        from PIL import Image, ImageFilter
        picture = Image.open("given")
        turned = picture.convert("RGB").rotate(90, expand=True).resize((8, 16)).filter(ImageFilter.GaussianBlur())
        Image.fromarray(np.asarray(turned)).save(file := io.BytesIO(), picture.format)
        file.getvalue()
    """
    made = Image.open(io.BytesIO(evaluate(source, files={"given": given.getvalue()})))
    assert (made.format, made.size) == (kind, (8, 16))
    assert made.convert("RGB").getpixel((4, 8)) == pytest.approx((200, 30, 60), abs=3)


def test_pillow_writes_a_pdf_file_and_adds_to_it(evaluate):
    source = """
        import pypdf
        from PIL import Image
        Image.new("RGB", (8, 8)).save("pages.pdf")
        Image.new("RGB", (16, 8)).save("pages.pdf", append=True)
        [int(page.mediabox.width) for page in pypdf.PdfReader("pages.pdf").pages]
    """
    assert evaluate(source) == [8, 16]


def test_pillow_draws_text_and_computes(evaluate):
    small, large, doubled = evaluate("""
        from matplotlib.font_manager import findfont
        from PIL import Image, ImageDraw, ImageFont, ImageMath
        widths = []
        for font in (ImageFont.load_default(10), ImageFont.truetype(findfont("DejaVu Sans"), 30)):
            picture = Image.new("L", (200, 50))
            ImageDraw.Draw(picture).text((0, 0), "Hello", 255, font)
            widths.append(picture.getbbox()[2])
        *widths, ImageMath.lambda_eval(lambda names: names["a"] * 2, a=picture).getextrema()
    """)
    assert (20 < small < 30, 70 < large < 80, doubled) == (True, True, (0, 510))


ERRORS = {
    "_path.affine_transform(np.ones((2, 2, 2)), np.eye(3))": "ValueError",
    "_path.affine_transform('a')": "TypeError",
    "RendererAgg(1 << 24, 1, 72)": "ValueError",
    "RendererAgg(20_000, 20_000, 72)": "MemoryError",
    "FT2Font(io.BytesIO(b'not a font'))": "RuntimeError",
    "FT2Font('absent.ttf')": "FileNotFoundError",
    "Triangulation([0, 1, 2, 3], [0, 1, 2, 3])": "RuntimeError",  # Qhull's longjmp, and then a throw
    "contourpy.contour_generator(z=np.eye(3)).filled(2, 1)": "ValueError",
    "solver.addConstraint(x == 4)": "UnsatisfiableConstraint",
    "solver.suggestValue(x, 1)": "UnknownEditVariable",
    "Image.open(io.BytesIO(jpeg)).load()": "OSError",  # libjpeg's longjmp
}


@pytest.mark.parametrize(("statement", "error"), ERRORS.items())
def test_an_error_in_native_code_can_be_caught_again_and_again(evaluate, statement, error):
    source = f"""
        import contourpy, kiwisolver
        from matplotlib import _path
        from matplotlib.backends.backend_agg import RendererAgg
        from matplotlib.ft2font import FT2Font
        from matplotlib.tri import Triangulation
        from PIL import Image
        x, solver = kiwisolver.Variable(), kiwisolver.Solver()
        solver.addConstraint(x == 3)
        Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
        jpeg, caught = bytearray(file.getvalue()), []
        jpeg[jpeg.index(bytes([0xFF, 0xC4])) + 4] = 0x77  # the number of a Huffman table
        for _ in range(300):
            try:
                {statement}
            except Exception as error:
                caught.append(type(error).__name__)
        plt.plot([1, 2]), plt.savefig("chart.png")
        caught
    """
    assert evaluate(source) == [error] * 300


def test_no_attribute_or_method_traps(evaluate):
    """A function with the wrong signature traps as it is entered, whatever it is given."""
    source = """
        import contextlib, gc, kiwisolver, warnings
        from PIL import Image, ImageDraw, ImageFont, ImagePath
        warnings.simplefilter("ignore")
        x, picture = kiwisolver.Variable(), Image.new("RGB", (4, 4))
        samples = [x, 2 * x, x + 1, x == 1, kiwisolver.Solver(), kiwisolver.strength, picture.im, picture.load(),
                   ImageDraw.Draw(picture).draw, ImageFont.load_default().font, ImagePath.Path([0, 1]),
                   Image.core.outline(), Image.core.raw_encoder("RGB", "RGB"), Image.core.zip_decoder("RGB", "RGB")]
        tried = 0
        for sample in samples:
            for name in sorted(set(dir(sample)) - {"__class__", "__init__", "decode", "encode", "encode_to_file"}):
                for use in (lambda x: x(), lambda x: x(0), lambda x: setattr(sample, name, x)):
                    tried += 1
                    with contextlib.suppress(Exception):
                        use(getattr(sample, name))
        picture.__arrow_c_array__()
        x.setContext(samples)
        del x, sample, samples
        gc.collect()
        tried
    """
    assert evaluate(source) > 1000
