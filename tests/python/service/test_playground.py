"""The playground, in headless Chromium. With $ISOLET_SCREENSHOT set, the first test saves a picture there."""

import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from cli.command import wait_until, write_tools
from service.client import Server

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)
FLAGS += " disable-sync disable-dev-shm-usage no-proxy-server" + (" no-sandbox" if os.geteuid() == 0 else "")


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        browser.get(server.url)

    def __getitem__(self, id):
        return self.browser.find_element("id", id)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def fill(self, **fields):
        for id, text in fields.items():
            self[id].clear()
            self[id].send_keys(text)

    def run(self, **fields):
        self.fill(**fields)
        self["run"].click()
        wait_until(lambda: self["run"].text == "Run")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    resize(browser, 1200)
    return Page(browser, server)


def resize(browser, width):
    metrics = {"width": width, "height": 790, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def test_the_first_example_and_its_two_timelines(page, server):
    page.run()
    if path := os.environ.get("ISOLET_SCREENSHOT"):
        page.browser.save_screenshot(path)
    assert page["value"].text == '{"city":"Perth","booking":"TRIP-1027"}'
    assert page["output"].text == "The mean is 18.3 °C.\nPerth is the warmest, at 27 °C."
    on, off = ([bar.rect["x"] for bar in page.all(f"#{id} div")] for id in ("on", "off"))
    assert (len(set(on)), len(set(off))) == (3, 8)
    assert (len(page.all("#on .early")), len(page.all("#off .early"))) == (5, 0)
    assert page.browser.get_log("browser") == []
    server.await_metric("waiting_runs", 0)


@pytest.mark.parametrize(
    ("example", "id", "pattern"),
    [
        ("The standard library", "value", r'\[\["Oslo",272\],\["Kyoto",525\]\]'),
        ("A tool that fails", "error", r"line 6.*ToolError: there is no city named"),
        ("No way out", "error", "tool"),
    ],
)
def test_the_other_examples(page, example, id, pattern):
    Select(page["example"]).select_by_visible_text(example)
    page.run()
    assert re.search(pattern, page[id].text, re.S)


def test_guest_text_stays_text(page):
    markup = "<img src=x onerror=alert(1)><b>"
    inputs = f'{{"text": "{markup}"}}'
    page.run(source="print(text); text", inputs=inputs)
    assert (page["output"].text, page["value"].text, page.all("img, b")) == (markup, f'"{markup}"', [])
    page.run(source="weather(text)")
    assert (markup in page["error"].text, markup in page["on"].text, page.all("img, b")) == (True, True, [])


def test_numbers_keep_their_digits(page):
    page.run(source="n + 1, x", inputs='{"n": 9007199254740993, "x": 1.0}')
    assert page["value"].text == "[9007199254740994,1.0]"


def test_wrong_inputs_are_explained(page):
    page.run(inputs="{")
    assert page["error"].text.startswith("The inputs are not JSON")
    page.run(inputs="[]")
    assert page["error"].text == "inputs must be an object"


def test_the_keyboard_starts_a_run_and_stop_cancels_it(page, server):
    cancelled = server.metric("runs_total", outcome="cancelled")
    page.fill(source="while True: pass")
    page["source"].send_keys(Keys.CONTROL, Keys.ENTER)
    server.await_metric("running", 1)
    page.run()
    assert page["status"].text == "Stopped."
    server.await_metric("runs_total", cancelled + 1, outcome="cancelled")


def test_it_fits_a_phone(page):
    resize(page.browser, 360)
    page.run(source="print('x' * 300); weather('y' * 99)")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_it_asks_for_the_token_and_calls_a_real_tool_once(browser, tmp_path):
    with Server("--tools", write_tools(tmp_path, act="echo >>log; echo 5"), token="secret") as server:
        page = Page(browser, server)
        assert not page["token"].is_displayed()
        page.run(source="act()")
        page.run(token="secret")
        assert (page["value"].text, (tmp_path / "log").read_text()) == ("5", "\n")
