"""The lists of limits that are written by hand agree with what the program makes of wire/limits.h."""

import re

from cli.command import ROOT, output
from service.client import OPENAPI

MANUAL = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
SECTION = output("run", "--help").split("\nLimits:\n")[1].split("\n\n")[0]
LIMITS = re.findall(r"^  (--(?:max-)?(\w+)) (\w+) .*\((\d+)[;)]", SECTION, re.M)


def test_the_manual_has_each_option_with_its_default():
    assert len(LIMITS) == len(SECTION.splitlines())
    for flag, _, _, default in LIMITS:
        assert re.search(rf"^\| `{flag}` \| {default} \|", MANUAL, re.M), flag


def test_the_manual_has_each_name_with_its_default():
    units = {"SECONDS": " s", "MIB": " MiB", "N": ""}
    for _, name, unit, default in LIMITS:
        assert re.search(rf"^\| `{name}` \| {int(default):,}{units[unit]}(?!,?\d)\b", MANUAL, re.M), name


def test_openapi_has_the_limits_that_the_service_takes(server):
    message = server.request("POST", "/v1/run", {"source": "", "limits": {"none": 1}}).refusal(400)
    taken = message.split("the fields are ")[1].split(", ")
    types = {name: "number" if unit == "SECONDS" else "integer" for _, name, unit, _ in LIMITS}
    described = OPENAPI["components"]["schemas"]["Limits"]["properties"]
    assert {name: schema["type"][0] for name, schema in described.items()} == {
        name: types[name] for name in taken
    }
