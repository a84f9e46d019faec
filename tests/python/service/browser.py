"""The playground in headless Chromium, as a user works it."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from cli.command import wait_until

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)
FLAGS += " disable-sync disable-dev-shm-usage no-proxy-server" + (" no-sandbox" if os.geteuid() == 0 else "")


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Part:
    def __init__(self, node):
        self.node = node

    def __getitem__(self, selector):
        return self.node.find_element("css selector", selector)

    def all(self, selector):
        return self.node.find_elements("css selector", selector)

    def texts(self, selector):
        return [node.text for node in self.all(selector)]


class Cell(Part):
    @property
    def text(self):
        return self.node.text

    @property
    def source(self):
        return "\n".join(line.get_property("textContent") for line in self.all(".cm-line"))

    def paste(self, source):
        self[".cm-content"].send_keys(Keys.CONTROL, "a")
        self.node.parent.execute_cdp_cmd("Input.insertText", {"text": source})

    def start(self, source=None):
        if source is not None:
            self.paste(source)
        self[".run"].click()
        return self

    def wait(self):
        wait_until(lambda: self.node.get_attribute("aria-busy") == "false")
        return self

    def run(self, source=None):
        return self.start(source).wait()

    def value(self, source=None):
        assert self.run(source).all(".value"), self.text
        return self[".value"].text


class Page(Part):
    """As on a first visit."""

    def __init__(self, browser, url, width=1200, height=1075, scheme="light"):
        super().__init__(browser)
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        browser.get(f"{url}/healthz")
        browser.execute_script("localStorage.clear(); sessionStorage.clear()")
        browser.get_log("browser")
        browser.get(url)
        self.await_start()

    def await_start(self):
        wait_until(lambda: self.all("#image option") or self["#token"].is_displayed())

    def reload(self):
        self.node.refresh()
        self.await_start()

    def cell(self, place=0):
        return Cell(self.all(".cell")[place])

    def choose(self, selector, text):
        Select(self[selector]).select_by_visible_text(text)

    def run_example(self, name):
        """Gives its last cell."""
        count = len(self.all(".cell"))
        self.choose("#example", name)
        return [Cell(node).run() for node in self.all(".cell")[count:]][-1]

    def await_text(self, selector, words):
        wait_until(lambda: words in self[selector].text)
