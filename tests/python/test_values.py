"""Values on their way through the guest."""

import dataclasses
import enum
import random
from datetime import date
from decimal import Decimal

import pydantic
import pytest

import isolet
from support import evaluate
from values import AWKWARD, exactly, random_value


def test_values_cross_exactly_in_every_direction():
    rng = random.Random(3)
    seen = []

    def relay(positional, keyword):
        seen[:] = positional, keyword
        return keyword

    for value in [*AWKWARD, *(random_value(rng) for _ in range(500))]:
        result = evaluate("[x, relay(x, keyword=x)]", inputs={"x": value}, tools=[relay])
        assert exactly(result + seen) == exactly([value] * 4)


def test_the_program_gets_the_real_types():
    values = [value for value in AWKWARD if not isinstance(value, (int, set, frozenset))]
    assert evaluate("list(map(ascii, values))", inputs={"values": values}) == list(map(ascii, values))


def test_models_and_dataclasses_from_tools_arrive_as_plain_data():
    class Status(enum.Enum):
        PAID = "paid"

    @dataclasses.dataclass
    class Line:
        price: Decimal

    class Order(pydantic.BaseModel):
        day: date
        status: Status
        lines: list[Line]

    order = Order(day=date(2026, 1, 2), status=Status.PAID, lines=[Line(Decimal("1.10"))])
    plain = {"day": date(2026, 1, 2), "status": "paid", "lines": [{"price": Decimal("1.10")}]}
    assert evaluate("repr(get())", tools={"get": lambda: [order, Line(1)]}) == repr([plain, {"price": 1}])


def test_a_programs_dataclasses_arrive_as_plain_data():
    source = "import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: int\n[P(1)]"
    assert evaluate(source) == [{"x": 1}]


def test_an_argument_that_cannot_cross_is_named_and_no_call_is_made():
    result = isolet.run("f(1, rows=[{'a': len}])", tools={"f": print})
    assert result.error.type == "TypeError"
    assert "['rows'][0]['a']" in result.error.message
    assert result.calls == []


COLLIDING = "{i * (2**61 - 1) for i in range(20_000)}"


@pytest.mark.parametrize("source", [COLLIDING, f"f({COLLIDING})", f"pause({COLLIDING})"])
@pytest.mark.parametrize("in_session", [False, True])
def test_a_set_built_to_collide_on_the_host_is_the_programs_failure(session, source, in_session):
    result = (session if in_session else isolet).run(source, tools={"f": len, "pause": None})
    assert result.error.kind == "exception"
    assert "collide" in result.error.message
    assert not session.paused


def shown(source, **options):
    result = isolet.run(source, **options)
    assert (result.error, result.value_is_repr) == (None, True)
    return result.value


@pytest.mark.parametrize(
    "source",
    [
        "import re; a = re.compile('a')",
        "a = [len, (), (1,), (1, 2), [], {}, set(), {1}, frozenset(), frozenset({2}), {'a': b'b', 1: 'it\\'s'}]",
        "a = []; a.append(a)",
        "a = {}; a['me'] = ([a], a)",
        "a = ([],); a[0].append(a)",
        "import collections as c; a = [len, c.Counter('ab'), c.deque([1]), c.namedtuple('P', 'x')(len)]",
        "a = range(10**9)",
    ],
)
def test_a_value_that_cannot_cross_arrives_as_its_repr(source):
    names = {}
    exec(source, names)
    assert shown(f"{source}\na") == repr(names["a"])


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("result = list(range(3_000_000))", repr(list(range(3000)))),
        ("dict.fromkeys(range(1_500_000))", repr(dict.fromkeys(range(3000)))),
        ("'é' * 20_000_000", repr("é" * 10_000)),
        ("bytes(20_000_000)", repr(bytes(10_000))),
        ("[len] * 100_000", repr([len] * 1000)),
        ("a = ['x']\nfor _ in range(60): a = [a, a]\na", "[" * 61 + "'x'], ['x']], [['x'], ['x']]]"),
    ],
    ids=lambda text: text[:30],
)
def test_a_long_repr_is_cut(source, start):
    value = shown(source)
    assert (len(value), value[-3:]) == (10_000, "...")
    assert value.startswith(start[:9997])


def test_a_deep_value_is_shown_to_a_depth_of_100():
    assert shown("a = []\nfor _ in range(100_000): a = [a]\na") == "[" * 100 + "[...]" + "]" * 100


@pytest.mark.parametrize(
    ("pair", "start"),
    [
        ("Node(a, a)", "Node({'left': Node({'left': "),
        ("Slotted(a, a)", "<__main__.Slotted object at "),
        ("types.SimpleNamespace(x=a, y=a)", "SimpleNamespace({'x': SimpleNamespace({'x': "),
        ("collections.defaultdict(list, x=a, y=a)", "defaultdict({'x': defaultdict({'x': "),
        ("collections.deque([a, a])", "deque([deque([deque(["),
    ],
)
def test_other_containers_are_not_asked_for_a_repr_that_would_never_end(pair, start):
    source = f"""import collections, dataclasses, types
Node = dataclasses.make_dataclass("Node", ["left", "right"])
Slotted = dataclasses.make_dataclass("Slotted", ["left", "right"], slots=True)
a = None
for _ in range(60): a = {pair}
a"""
    assert shown(source, limits=isolet.Limits(message=100_000)).startswith(start)


def test_a_graph_of_dataclasses_is_shown():
    source = """import dataclasses
Node = dataclasses.make_dataclass("Node", ["near"])
nodes = [Node([]) for _ in range(30)]
for node in nodes: node.near += nodes
nodes[0]"""
    assert shown(source).startswith("Node({'near': [Node({...}), Node({'near': [")


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("[len, 10**5000]", "[<built-in function len>, <int object at "),
        ("class A:\n def __repr__(self): return repr(self)\nA()", "<__main__.A object at "),
    ],
)
def test_an_object_that_python_will_not_show_is_named(source, start):
    assert shown(source).startswith(start)


def test_a_value_with_no_memory_to_cross_arrives_as_its_repr():
    limits = isolet.Limits(memory=100 << 20, message=200 << 20)
    assert shown("['x' * 1000] * 150_000", limits=limits).startswith("['xxx")


@pytest.mark.parametrize("text", ["'x'", "'\\0'", "'\\ud800'", "'😀'"])
def test_a_repr_fits_a_small_message_limit(text):
    source = f"class A:\n def __repr__(self): return 'A' + {text} * 500\nA()"
    value = shown(source, limits=isolet.Limits(message=100))
    assert (value[0], value[-3:]) == ("A", "...")


def test_a_fault_in_the_programs_own_repr_is_its_failure():
    result = isolet.run("class A:\n def __repr__(self): return self.name\n[A()]")
    assert result.error.type == "AttributeError"
    assert "_isolet" not in result.error.traceback
