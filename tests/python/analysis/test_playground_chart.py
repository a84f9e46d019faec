"""The playground's example that needs the analysis image."""

from cli.command import wait_until
from service.browser import Page, chromium
from service.client import Server


def test_the_chart_appears_under_its_cell():
    with Server("--image", "analysis") as server, chromium() as browser:
        cell = Page(browser, server.url).run_example("A chart with matplotlib")
        assert wait_until(lambda: cell["img"].get_property("naturalWidth")) > 300
