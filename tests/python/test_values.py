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
