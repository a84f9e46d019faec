"""The WebAssembly spec tests, on the patched Wasmtime in each configuration that Isolet uses."""

import collections
import json
import re

import pytest
from engine.engines import CONFIGURATIONS, PATCHED, Engine, inputs, outside

# Version 3.0 of the standard, of which the package keeps these parts in folders of their own. The other proposals
# are either older copies of what is here, or not in the standard and not enabled.
FOLDERS = "wasm-v3 bulk-memory exceptions gc memory64 multi-memory relaxed-simd simd".split()

TEXT = "it tests the parser of the text format, and Isolet takes only binary modules"
NO_FEATURE = "its module needs a feature that the Python guest is denied"
OUTDATED = "it is from before several memories were allowed, and expects them to be refused"

# Wasmtime does not say which kind of reference was null, or which element.
DETAIL = re.compile(r"(?<=^null) \w+(?= reference)| \d+$")

OUTDATED_TEXTS = ("multiple memories", "zero byte expected")

SPECTEST = """(module
    (global (export "global_i32") i32 (i32.const 666))
    (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6))
    (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref)
    (table (export "table64") i64 10 20 funcref)
    (memory (export "memory") 1 2))"""

QUIET_NAN = {"f32": 0x7FC << 20, "f64": 0x7FF8 << 48}


def size_of(kind):
    return int(kind[1:]) // 8


def lanes_of(value):
    return (
        (value["lane_type"], value["value"]) if value["type"] == "v128" else (value["type"], [value["value"]])
    )


def bits_of(kind, number):
    return (int(number) % 256 ** size_of(kind)).to_bytes(size_of(kind), "little")


def argument(value):
    if "ref" in value["type"]:
        return f"{value['type']}:{value['value']}"
    kind, lanes = lanes_of(value)
    return f"{value['type']}:{b''.join(bits_of(kind, lane) for lane in lanes).hex()}"


def lane_matches(kind, expected, actual):
    if not expected.startswith("nan"):
        return bits_of(kind, expected) == actual
    unsigned = int.from_bytes(actual, "little") % (256 ** size_of(kind) // 2)
    return unsigned == QUIET_NAN[kind] if expected == "nan:canonical" else unsigned >= QUIET_NAN[kind]


def matches(expected, actual):
    kind, text = actual.split(":", 1)
    wanted = expected["type"]
    if wanted == "either":
        return any(matches(each, actual) for each in expected["values"])
    if "null" in wanted:
        return text == "null"
    if wanted in ("eqref", "i31ref", "structref", "arrayref"):
        return text.split(":")[0] in (("i31", "struct", "array") if wanted == "eqref" else (wanted[:-3],))
    if wanted != kind:
        return False
    if "ref" in wanted:
        return text == expected["value"] if isinstance(expected.get("value"), str) else text != "null"
    kind, lanes = lanes_of(expected)
    data, size = bytes.fromhex(text), size_of(kind)
    return all(lane_matches(kind, lane, data[i * size : (i + 1) * size]) for i, lane in enumerate(lanes))


def name_of(text):
    return text.encode().hex() + "-"


class Skip(Exception):
    pass


class Script:
    """Runs commands in one store. A name leads to a slot of the runner, or to the reason why there is none."""

    def __init__(self, engine, validator, files):
        self.engine, self.validator, self.files = engine, validator, files
        self.modules, self.instances = {}, {}
        self.slots = iter(range(4096))
        self.unpublished = None
        engine.ask("store")

    def module_of(self, command):
        if command["module_type"] == "text" and "binary_filename" not in command:
            raise Skip(TEXT)
        return self.files[command.get("binary_filename", command["filename"])]

    def load(self, command):
        slot = next(self.slots)
        return slot, self.engine.load(slot, bytes.fromhex(self.module_of(command)))

    def define(self, command):
        slot, answer = self.load(command)
        features = self.engine.configuration.features
        if "gc" not in features and self.validator.ask("fits", self.module_of(command), features) == "false":
            assert answer.startswith("failed")
            raise Skip(NO_FEATURE)
        assert answer == "ok"
        return slot

    def instantiate(self, module):
        slot = next(self.slots)
        answer = self.engine.ask("instantiate", slot, module)
        if self.unpublished and "unknown import" in answer:
            raise self.unpublished
        return slot, answer

    def start(self, module):
        slot, answer = self.instantiate(module)
        assert answer == "ok"
        return slot

    def bind(self, names, name, make):
        try:
            names[name] = names[None] = make()
        except Skip as skip:
            names[name] = names[None] = skip
            raise

    def find(self, names, name):
        if isinstance(names[name], Skip):
            raise names[name].with_traceback(None)
        return names[name]

    def act(self, action):
        slot = self.find(self.instances, action.get("module"))
        return self.engine.ask("use", slot, name_of(action["field"]), *map(argument, action.get("args", ())))

    def run(self, command):
        match command["type"]:
            case "module":
                self.bind(self.instances, command.get("name"), lambda: self.start(self.define(command)))
            case "module_definition":
                self.bind(self.modules, command.get("name"), lambda: self.define(command))
            case "module_instance":
                module = command.get("module")
                self.bind(
                    self.instances,
                    command.get("instance"),
                    lambda: self.start(self.find(self.modules, module)),
                )
            case "register":
                try:
                    slot = self.find(self.instances, command.get("name"))
                except Skip as skip:
                    self.unpublished = skip
                    raise
                assert self.engine.ask("publish", slot, name_of(command["as"])) == "ok"
            case "action":
                assert self.act(command["action"]).startswith("ok")
            case "assert_return":
                verdict, *values = self.act(command["action"]).split()
                assert verdict == "ok", values
                assert len(values) == len(command["expected"])
                assert all(map(matches, command["expected"], values)), (values, command["expected"])
            case "assert_trap" | "assert_exhaustion":
                assert_trapped(self.act(command["action"]), command["text"])
            case "assert_exception":
                assert_trapped(self.act(command["action"]), "exception")
            case "assert_uninstantiable":
                assert_trapped(self.instantiate(self.define(command))[1], command["text"])
            case "assert_unlinkable":
                answer = self.instantiate(self.define(command))[1]
                assert answer.startswith("failed")
                assert "trap" not in answer
            case "assert_invalid" | "assert_malformed":
                if command["text"] in OUTDATED_TEXTS:
                    raise Skip(OUTDATED)
                assert self.load(command)[1].startswith("failed")
            case other:
                raise AssertionError(f"unknown command {other}")


def assert_trapped(answer, text):
    assert answer.startswith("failed")
    assert DETAIL.sub("", text) in answer


@pytest.fixture(scope="session")
def scripts(tmp_path_factory):
    """Each script by its name, with the module "spectest" put in front."""
    prelude = tmp_path_factory.mktemp("spec") / "spectest.wast"
    prelude.write_text(f'{SPECTEST} (register "spectest")')
    root = outside("spec-tests")
    found = {}
    with inputs() as parser:
        first = json.loads(parser.ask("wast", prelude))
        for folder in FOLDERS:
            paths = sorted(root.glob(f"**/{folder}/*.wast"))
            assert paths
            for path in paths:
                script = json.loads(parser.ask("wast", path))
                found[f"{folder}/{path.stem}"] = (
                    first["commands"],
                    script["commands"],
                    first["files"] | script["files"],
                )
    return found


def run_scripts(configuration, scripts):
    """Returns the failures, and a count of the commands that passed and of those skipped for each reason."""
    failures, counts = [], collections.Counter()
    with Engine(PATCHED, configuration) as engine, inputs() as validator:
        for name, (prelude, commands, files) in scripts.items():
            script = Script(engine, validator, files)
            for command in prelude:
                script.run(command)
            for command in commands:
                try:
                    script.run(command)
                    counts["passed"] += 1
                except Skip as skip:
                    counts[f"skipped, since {skip}"] += 1
                except (AssertionError, KeyError) as error:
                    failures.append(f"{name}:{command['line']} {str(error).splitlines()[0]}")
    return failures, counts


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_the_spec_tests_pass(name, scripts, capsys):
    failures, counts = run_scripts(CONFIGURATIONS[name], scripts)
    with capsys.disabled():
        print(f"\n{name}", *(f"{count:9,} {what}" for what, count in counts.most_common()), sep="\n")
    assert not failures, "\n".join(failures)
    assert counts["passed"] > 55_000
