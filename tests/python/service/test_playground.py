"""The playground, against the real service. With $ISOLET_SCREENSHOT set, the first test saves a picture there."""

import json
import os
import re
import select
import socket

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from cli.command import wait_until, write_tools
from service.browser import Page, chromium
from service.client import Server
from service.nginx import nginx
from service.postgres import free_address

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server():
    with Server("--image", "science", "--image", "default", "--max-files", 4, "--max-body", 3) as server:
        yield server


@pytest.fixture
def page(browser, server):
    return Page(browser, server.url)


def starts_of(part, selector):
    return {span.rect["x"] // 20 for span in part.all(f"{selector} .span")}


# ---- As a notebook ----


def test_the_first_cells_are_turns_of_one_session(page, server):
    page["#run-all"].click()
    first, second = page.cell(0).wait(), page.cell(1).wait()
    if path := os.environ.get("ISOLET_SCREENSHOT"):
        page.node.save_screenshot(path)
    assert first[".value"].text == "{'city': 'Perth', 'booking': 'TRIP-1027'}"
    assert first[".output"].text == "Perth is the warmest, at 27 °C."
    assert (len(first.all(".timeline .early")), len(first.all(".legend li"))) == (4, 4)
    assert second["img"].get_property("naturalWidth") == 320
    assert [cell[".status"].text[:16] for cell in (first, second)] == ["Turn 1. Finished", "Turn 2. Finished"]
    loaded = page.node.execute_script("return performance.getEntriesByType('resource').map(it => it.name)")
    assert {name.startswith(server.url) for name in loaded} == {True}
    assert page.node.get_log("browser") == []


@pytest.mark.parametrize(
    ("example", "selector", "pattern"),
    [
        ("Files and the standard library", ".value", r"\[\('Oslo', 272\), \('Kyoto', 525\)\]"),
        ("Output as it comes", ".output", "step 2\nthat was slow"),
        ("A tool that fails", ".error", r"^ToolError: there is no city named .*Oslo, Lisbon.*line 6"),
        ("No way out", ".error", "tool"),
    ],
)
def test_the_other_examples(page, example, selector, pattern):
    assert re.search(pattern, page.run_example(example)[selector].text, re.S)


def test_an_analysis_from_a_dropped_file_to_a_table_and_a_download(page, tmp_path):
    page.choose("#image", "science")
    page.node.execute_script(
        "const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File(['k,n\\na,1\\na,2'], 'é #1.csv'));"
        "arguments[0].dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true, cancelable: true}))",
        page[".cm-content"],
    )
    page.await_text("#files", "é #1.csv")
    cell = page.cell().run(
        "import pandas as pd\nt = pd.read_csv('é #1.csv').groupby('k').sum()\nt.to_csv('sum.csv')\nt"
    )
    wait_until(lambda: cell["iframe"].get_attribute("style"))
    page.node.switch_to.frame(cell["iframe"])
    assert page.texts("td") == ["3"]
    page.node.switch_to.default_content()
    page.node.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    page.all("#files [title=Download]")[1].click()
    saved = tmp_path / "sum.csv"  # Chromium reserves the name with an empty file
    assert wait_until(lambda: saved.exists() and saved.read_text()) == "k,n\na,3\n"
    assert page.run_example("A table with pandas").all("iframe")
    page.choose("#example", "A chart with matplotlib")
    page.await_text("#notice", "needs the image analysis")


def test_files_are_chosen_refused_and_deleted(page, tmp_path):
    (tmp_path / "small").write_text("tea")
    (tmp_path / "large").write_bytes(bytes(4 << 20))
    page["#upload"].send_keys(f"{tmp_path}/small\n{tmp_path}/large")
    page.await_text(
        "#notice", "Added small. large was not added. It has 4 MiB, and the limit of an upload is 3 MiB."
    )
    page["#files [aria-label]"].click()
    page.node.switch_to.alert.accept()
    wait_until(lambda: not page.all("#files li"))
    cell = page.cell().run("1 / 0")
    assert (cell[".status"].text[:6], "<turn 3>" in cell[".error"].text) == ("Turn 3", True)


def test_a_new_session_starts_afresh_and_marks_old_results(page):
    cell = page.cell().run("x = 1")
    cell.paste("x")
    assert "edited since" in cell.text
    assert cell.value() == "1"
    page["#new-session"].click()
    page.node.switch_to.alert.accept()
    wait_until(lambda: "an earlier session" in cell.text)
    assert cell.run()[".error strong"].text.startswith("NameError")


def test_run_all_stops_at_a_failure(page):
    page.cell().paste("1 / 0")
    page["#run-all"].click()
    assert page.cell(1).wait()[".status"].text.startswith("It did not run, since")


def test_run_all_goes_as_far_as_a_cell_with_wrong_inputs(page):
    page["#add-cell"].click()
    page.cell(1)[".inputs"].click()
    page.cell(1)["textarea"].send_keys("{")
    page["#run-all"].click()
    statuses = [page.cell(place).wait()[".status"].text[:15] for place in range(3)]
    assert statuses == ["Turn 1. Finishe", "It did not run.", "It did not run,"]


def test_a_run_that_never_starts_leaves_the_last_outcome_with_its_status(page):
    cell = page.cell().run("weather('Oslo')")
    status, slow = cell[".status"].text, page.cell(1).start("import time; time.sleep(50)")
    for button, says_so in (".compare", False), (".run", True):
        cell[button].click()
        cell[".stop"].click()
        assert (cell[".status"].text, "from its last run" in cell.text) == (status, says_so)
    slow[".stop"].click()


def test_a_second_tab_has_its_own_session_and_its_cells_can_be_taken(page):
    browser, first = page.node, page.node.current_window_handle
    page.cell().run("x = 1")
    browser.execute_script("window.open(location.href)")
    browser.switch_to.window(*set(browser.window_handles) - {first})
    page.await_start()
    assert page.cell().value("'x' in dir()") == "False"
    browser.close()
    browser.switch_to.window(first)
    page.await_text("#notice", "Another tab")
    page["#notice button"].click()
    assert page.cell(2).value() == "True"


def test_the_editor_indents_and_numbers_its_lines(page):
    cell = page.cell(1)
    cell[".cm-content"].send_keys(Keys.CONTROL, "a")
    cell[".cm-content"].send_keys("if 1:\nx = 2\ny = 3\n", Keys.TAB)
    assert cell.source == "if 1:\n    x = 2\n    y = 3\n        "
    assert cell[".cm-lineNumbers"].text.split() == ["1", "2", "3", "4"]
    cell[".cm-content"].send_keys(Keys.SHIFT, Keys.ENTER)
    ActionChains(page.node).send_keys("x + y").key_down(Keys.CONTROL).send_keys(Keys.ENTER).key_up(
        Keys.CONTROL
    ).perform()
    assert page.cell(2).wait()[".value"].text == "5"


def test_nothing_that_was_written_is_lost(page):
    page.cell().run("kept = 'é'")
    page.choose("#example", "No way out")
    page.cell()[".remove"].click()
    page["#notice .undo"].click()
    page.reload()
    assert (page.cell().source, len(page.all(".cell"))) == ("kept = 'é'", 3)
    assert page.cell(1).value("kept") == "'é'"


def test_a_reload_tells_of_the_cell_that_it_cut_off(page):
    cell = page.cell().start("import time; print('\\x1b[31m1%\\r2%'); time.sleep(50)")
    wait_until(lambda: cell.texts(".output") == ["2%"])
    page.reload()
    assert "cut a cell off" in page["#notice"].text
    assert page.cell().value("1") == "1"


# ---- What a guest gives ----


def test_guest_text_stays_text(page):
    markup = "<img src=x onerror=alert(1)><b>"
    cell = page.cell().run(f"text = {markup!r}; print(text); open(text, 'w'); display(text); weather(text)")
    places = ".output", ".displays", ".error", ".timeline", "#files"
    assert [place for place in places if markup not in page[place].text] == []
    assert page.all("img, b") == []
    assert cell[".status"].text.startswith("Turn 1. Failed")


def test_guest_markup_runs_no_script_and_loads_nothing(browser):
    script = "top.document.title = sessionStorage['isolet.token']"
    with Server(token="s3cret") as server, socket.create_server(("127.0.0.1", 0)) as other:
        url = "http://{}:{}".format(*other.getsockname())
        html = f"""<script>{script}</script><img src=x onerror="{script}"><a href="javascript:{script}">a</a>
            <img src="{url}/v1/a"><link rel=stylesheet href="{url}/v1/b"><iframe src="{url}/v1/c"></iframe>
            <style>@import "{url}/v1/d";</style><a href="{url}/v1/e" target=_top>b</a><a href="{url}/v1/f">c</a>
            <div><template shadowrootmode=open><LINK rel=preconnect href="{url}"></template></div>
            <form><math><mtext></form><form><mglyph><style></math><link/rel=preconnect href="{url}">"""
        svg = f'<svg width="9" height="9" onload="{script}"><script>{script}</script></svg>'
        page = Page(browser, server.url)
        page["#token"].send_keys("s3cret\n")
        wait_until(lambda: page.all("#image option"))
        bundles = [{"text/html": html}, {"image/svg+xml": svg}, {"image/png": PNG}]
        cell = page.cell().run(f"display(*{bundles!r}, raw=True)")
        assert [image.get_property("naturalWidth") for image in cell.all("img")] == [9, 1]
        assert "has scripts, which the page does not run" in cell.text
        browser.switch_to.frame(cell["iframe"])
        for link in wait_until(lambda: page.all("[href]:not(:empty)")):
            link.click()
        browser.switch_to.default_content()
        assert (page.cell(1).value("1"), browser.title, select.select([other], [], [], 0.5)[0]) == (
            "1",
            "Isolet playground",
            [],
        )


def test_inputs_keep_their_order_and_values_read_as_python(page):
    cell = page.cell()
    cell[".inputs"].click()
    cell["textarea"].send_keys('{"r": {"30": "a", "10": "b"}, "n": 9007199254740993, "x": 1.0}')
    shown = "('30', {'30': 'a', '10': 'b'}, 9007199254740994, 1.0, {1: b'x'}, 1" + "0" * 700 + ")"
    assert cell.value("next(iter(r)), r, n + 1, x, {1: b'x'}, 10**700") == shown
    for text, words in ("{", "are not JSON"), ("[]", "must be a JSON object"):
        cell["textarea"].clear()
        cell["textarea"].send_keys(text)
        assert (words in cell.run()[".error"].text, cell[".status"].text) == (True, "It did not run.")


def test_output_streams_in_order_with_stderr_marked(page):
    cell = page.cell().start(
        "import sys, time\nprint(1); print(2, file=sys.stderr); print(3); time.sleep(50)"
    )
    wait_until(lambda: cell.texts(".output") == ["1\n2\n3"])
    assert (cell.texts(".stderr"), cell[".status"].text) == (["2"], "Running…")
    cell[".stop"].click()
    assert (cell.wait()[".output"].text, cell[".status"].text[:7]) == ("1\n2\n3", "Stopped")
    assert "as it was before this turn" in cell.text


def test_a_long_traceback_shows_its_message_and_its_end(page):
    cell = page.cell().run("def f(n): return g(n - 1) if n else int('x')\ndef g(n): return f(n)\nf(100)")
    assert cell[".error strong"].text.startswith("ValueError: invalid literal")
    assert cell[".error pre"].get_property("scrollTop") > 1000


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = b'x' * (600 << 20)", "memory limit of 512 MiB"),
        ("print('x' * 1_500_000); weather('Oslo')", "may print 1 MiB (the output limit)"),
        ("open('a', 'w').write('x' * (5 << 20))", "files limit is 4 MiB"),
        ("list(range(1_000_000))", "cut at 10,000 characters"),
        (
            "import sys\nfor n in range(60_000): print(n, file=[sys.stdout, sys.stderr][n % 2])",
            "middle is not shown",
        ),
        ("for n in range(5000): display(n)", "first 50 of 5,000 displays"),
        ("display({'text/html': '<div>' * 60_000}, raw=True)", "20,000 tags in a turn"),
    ],
    ids=range(7),
)
def test_what_is_too_much_is_named_and_not_drawn(page, source, words):
    cell = page.cell().run(source)
    assert words in cell.text
    assert len(cell.node.get_property("innerHTML")) < 50_000


# ---- Tools ----


def test_a_program_runs_once_until_a_comparison_is_asked_for(page, server):
    before = server.metric("runs_total", outcome="ok")
    cell = page.cell().run(
        "import random\n[weather(c) for c in random.sample(['Oslo', 'Lima', 'Kyoto', 'Cairo', 'Perth'], 4)]"
    )
    assert server.metric("runs_total", outcome="ok") == before + 1
    sessions = server.metric("sessions")
    cell[".compare"].click()
    on, off = cell.wait().texts(".compared .timeline")
    assert (on, len(on.split("\n")), server.metric("sessions")) == (off, 4, sessions)
    assert len(starts_of(cell, ".compared .timeline:nth-of-type(1)")) <= 2
    assert len(starts_of(cell, ".compared .timeline:nth-of-type(2)")) == 4


def test_a_comparison_of_other_calls_says_so(page):
    page.cell(0).run("todo = ['Oslo']")
    cell = page.cell(1).run("while todo: weather(todo.pop())")
    cell[".compare"].click()
    assert ("not the calls above" in cell.wait().text, cell.texts(".timeline code")) == (
        True,
        ["weather('Oslo')"],
    )


def test_the_made_up_tools_check_their_arguments(page):
    assert "Oslo, Lisbon" in page["#demo-note"].text
    for source, words in (
        ("weather()", "city"),
        ("weather(5)", "city must be str"),
        ("fare('Oslo', 2)", "fare()"),
    ):
        assert words in page.cell().run(source)[".error strong"].text


def test_real_tools_are_listed_and_never_compared(browser, tmp_path):
    with Server("--tools", write_tools(tmp_path, book=("echo 5", {"description": "<b>Real"}))) as server:
        page = Page(browser, server.url)
        assert (page["#operator-tools"].text, len(page.all("#demo-tools li"))) == ("book(…)\n<b>Real", 2)
        assert page.cell().run("weather('Oslo')").all(".compare") == []
        call = "book({'3': None, '1': [True, 1.0]}, {1: b'\\xff'}, 9007199254740993, k={'a'})"
        assert (page.cell().value(call), page.texts(".timeline code"), page.all(".compare")) == (
            "5",
            [call],
            [],
        )


def test_a_double_click_runs_once_and_stop_works_while_tools_answer(page, server):
    cell = page.cell()
    cell.paste("n = globals().get('n', 0) + 1; n")
    ActionChains(page.node).double_click(cell[".run"]).perform()
    assert (cell.wait()[".value"].text, cell[".stop"].is_enabled()) == ("1", False)
    cell.start("n = 5\nwhile True: print(book('Oslo'))")
    wait_until(lambda: "TRIP" in cell.text)
    cell[".stop"].click()
    assert (cell.wait()[".status"].text[:7], "TRIP" in cell.text) == ("Stopped", True)
    assert (cell.value("n"), server.metric("waiting_runs")) == ("1", 0)


# ---- Reaching the service ----


@pytest.mark.parametrize("has_proxy", [False, True])
def test_a_service_that_dies_and_comes_back(browser, tmp_path, has_proxy):
    address = free_address()
    options = ("--tools", write_tools(tmp_path, act="echo 5"), "--listen", "{}:{}".format(*address))
    with nginx(tmp_path, [address]) as proxy:
        with Server(*options) as server:
            page = Page(browser, "http://{}:{}".format(*proxy) if has_proxy else server.url)
            cell = page.cell().start("import time; print(act()); time.sleep(50)")
            wait_until(lambda: cell.texts(".output") == ["5"])
            server.kill()
        assert (cell.wait()[".status"].text, cell[".output"].text) == ("It may have partly run.", "5")
        assert ("answered 502" if has_proxy else "connection") in page.cell(1).run("1")[".error"].text
        page.await_text("#connection", "cannot be reached")
        with Server(*options):
            page.await_text("#connection", "is back")
            page.await_text("#notice", "variables and files are gone")
            assert page.cell(1).value() == "1"


def test_it_asks_for_the_token_at_once(browser):
    with Server(token="secret") as server:
        page = Page(browser, server.url)
        assert browser.switch_to.active_element == page["#token"]
        for typed, words in ("se“cret", "U+201C"), ("wrong", "did not accept"):
            page["#token"].clear()
            page["#token"].send_keys(f"{typed}\n")
            page.await_text("#token-message", words)
        ActionChains(browser).send_keys(" secret \n").perform()
        wait_until(lambda: not page["#token"].is_displayed())
        page.reload()
        assert page.cell().value("1") == "1"
        assert "secret" not in json.dumps(browser.execute_script("return {...localStorage}"))


def test_it_fits_a_phone(browser, server):
    page = Page(browser, server.url, width=360, height=640)
    cell = page.cell().run("\n" * 16 + "print('x' * 300); weather('y' * 99)")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert browser.execute_script("return arguments[0].getBoundingClientRect().top", cell[".output"]) < 600
    label = cell[".timeline code"]
    assert label.get_property("scrollWidth") <= label.get_property("clientWidth") > 280
