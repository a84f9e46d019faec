"""pydantic in the analysis image, checked against the host's."""

import datetime
import textwrap

import pytest

import isolet
from support import value_of

MODELS = """
import datetime, decimal, enum, typing, uuid
import pydantic

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

class Line(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^\\p{Lu}{2}\\d+$")
    count: pydantic.PositiveInt = 1
    price: decimal.Decimal = decimal.Decimal(0)
    size: Size = Size.SMALL

class Order(pydantic.BaseModel):
    id: uuid.UUID | int
    placed: datetime.datetime
    lines: list[Line] = []
    site: pydantic.HttpUrl | None = None

    @pydantic.field_validator("lines")
    @classmethod
    def distinct(cls, lines):
        if len({line.code for line in lines}) < len(lines):
            raise ValueError("a code is repeated")
        return lines

class Node(pydantic.BaseModel):
    next: typing.Optional["Node"] = None

def chain(length):
    return {"next": chain(length - 1)} if length else None

def errors(check, *arguments):
    try:
        check(*arguments)
    except pydantic.ValidationError as error:
        return [(each["type"], each["loc"], each["msg"]) for each in error.errors()]
"""
JOBS = {
    "json": """Order.model_validate_json('''{"id": "12345678-1234-5678-1234-567812345678", "site": "https://bücher.example",
        "placed": "2024-03-01T12:00:00+01:00", "lines": [{"code": "ÆØ1", "count": "2", "price": "1.10"}]}''').model_dump_json()""",
    "errors": "errors(Order.model_validate, {'id': 1.5, 'placed': 'soon', 'lines': [{'code': 'a', 'count': 0, 'size': 1}]})",
    "validator": "errors(Order.model_validate, {'id': 1, 'placed': 0, 'lines': [{'code': 'AB1'}] * 2})",
    "bad json": "errors(Order.model_validate_json, '{\"id\": '), errors(Order.model_validate_json, '[' * 10_000)",
    "schema": "Order.model_json_schema()",
    "wide numbers": "pydantic.TypeAdapter(list[int]).validate_json(str([2**31, -2**63, 2**64, 10**40]))",
    "late times": "Order(id=1, placed=2**33).placed.isoformat()",
    "the clock": "errors(pydantic.TypeAdapter(pydantic.FutureDate).validate_python, '2001-01-01')",
    "calls": "pydantic.validate_call(Line.model_validate)({'code': 'AB1'}).model_dump(mode='json')",
    "depth": "len(Node(**chain(200)).model_dump_json()), errors(Node.model_validate, chain(300))[0][0]",
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_it_does_what_the_native_one_does(evaluate, job):
    names = {"__name__": __name__}
    exec(MODELS, names)
    assert evaluate(MODELS + job) == eval(job, names)


def test_a_model_reaches_the_host_as_a_dict(evaluate):
    placed = datetime.datetime(2024, 3, 1)
    expected = {"id": 7, "placed": placed, "lines": [], "site": None}
    assert evaluate(MODELS + "Order(id='7', placed='2024-03-01')") == expected


def test_a_model_imports_nothing(evaluate):
    source = """
        import sys
        before = set(sys.modules)
        from pydantic import BaseModel, Field, TypeAdapter, field_validator
        class Shop(BaseModel):
            name: str = Field(min_length=1)
        Shop(name="a").model_dump_json(), Shop.model_json_schema()
        sorted(set(sys.modules) - before)
    """
    assert evaluate(textwrap.dedent(source)) == []


def test_a_model_outlasts_a_dump(analysis):
    with analysis.session() as session:
        value_of(session.run(MODELS + "line = Line(code='AB1')"))
        with analysis.load_session(session.dump()) as loaded:
            assert value_of(loaded.run("Order(id=1, placed=0, lines=[line]).lines[0].code")) == "AB1"


def test_another_image_points_here():
    assert "the image 'analysis'" in isolet.run("import pydantic").error.message
