"""Programs that run before the snapshot. They may not call a tool, wait, print or write a file.

Each takes one part of the language or the library through its common uses. None may be a program that the benchmark
times, or follow one.
"""

PROGRAMS = (
    "def fail(): raise ValueError('rehearsed')\nfail()",
    """
class Shape:
    '''A docstring.'''
    sides: int = 0
    def __init__(self, *sizes, name="", **rest): self.sizes, self.name = list(sizes), name
    def __repr__(self): return f"{type(self).__name__}({self.name!r:>8}, {len(self.sizes):03d})"
    @property
    def longest(self): return max(self.sizes, default=None)
class Square(Shape):
    def __init__(self, side): super().__init__(side, side, name="square")
try:
    {}["missing"]
except (KeyError, IndexError) as error:
    reason = str(error)
finally:
    first, *others = b"bytes".decode().upper().replace("B", "é").center(n * 3)
match Square(2.5):
    case Shape(longest=float(size)) if size > 1: print(end="")
result = {"shape": repr(Square(1)), "set": {1, 2} | {n}, "tuple": (None, True, -1.5, 2**70, b"x"), "text": "%s" % first}
""",
    """
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Set, Tuple, TypedDict, TypeVar, Union
import typing
for clear in typing._cleanups: clear()
T = TypeVar("T")
def annotated(a: Dict[str, Any], b: Optional[Set[bytes]], c: Union[T, range], d: Callable[[T], T]) -> Iterable[T]: ...
def nested(a: List[complex], b: Tuple[bytes, ...], c: dict[str, int] | None): ...
class Span(NamedTuple):
    start: int
class Options(TypedDict, total=False):
    depth: int
""",
    r"""
import re
re.purge()
text = "Write to ada@example.org,  or call +44 20 7946 0018 (before 5pm)."
re.findall(r"[\w.+-]+@[\w-]+\.[a-z]{2,}", text), re.split(r"[,;]\s*|\s+", text), re.escape(text)
re.sub(r"(?P<hour>\d{1,2})(am|pm)\b", r"\g<hour>:00", text), re.search(r"\((.*?)\)\.$", text, re.I | re.S).group(1)
[m.span() for m in re.finditer(r"(?<![A-Z])(?:to|or)+(?=\s)", text)], re.fullmatch("[^aeiou]*", "rhythm"), re.match("^W", text)
None
""",
    r"""
import base64, csv, hashlib, io, json, textwrap
from pathlib import Path
from urllib.parse import urlencode, urlparse
table = io.StringIO()
csv.writer(table).writerows([("city", "note"), ("Oslo", 'says "hei", twice')])
rows = list(csv.DictReader(io.StringIO(table.getvalue())))
json.loads(json.dumps(rows)), json.dumps({"rows": rows, "n": [n, 0.5, None]}, indent=2, sort_keys=True)
hashlib.sha256(base64.b64encode(b"x")).hexdigest(), urlparse("https://example.org/?" + urlencode(rows[0])).query
(Path("a") / "b.txt").stem, textwrap.dedent("  a\n  b"), textwrap.fill("a few short words", 9)
""",
    """
from datetime import date, datetime, time, timedelta, timezone
when = datetime.strptime("2024-01-31 12:00", "%Y-%m-%d %H:%M") + timedelta(days=1, hours=n)
f"{when:%F}", when.replace(tzinfo=timezone.utc).isoformat(), when - datetime.combine(date(2024, 1, 1), time()), when, when.date()
""",
    """
import bisect, copy, functools, heapq, itertools, math, random, statistics
from collections import Counter, OrderedDict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
dice = random.Random(n)
throws = [dice.randint(1, 6), dice.choice([2, 3]), dice.randrange(9), *dice.sample(range(9), 3)]
dice.shuffle(throws), dice.uniform(0, 1), heapq.nsmallest(2, throws), bisect.bisect(throws, 3), math.isclose(1, 1.5)
counts = Counter(throws) + Counter("aab")
counts.update(itertools.chain(deque([1]), OrderedDict(a=1))), counts.most_common(2), counts.most_common(), counts["none"]
copy.deepcopy({"nested": [throws, (n, "a")]}), copy.copy(throws), namedtuple("Point", "x y")(1, 2)._asdict()
functools.lru_cache(maxsize=None)(abs)(-n), functools.reduce(max, throws), Fraction(1, n) + 1
statistics.mean([1, 2.5]), statistics.median(throws), statistics.stdev(throws), Decimal("1.50") * n
""",
    """
import dataclasses, enum
from typing import Any, Optional
class Colour(enum.Enum):
    RED = 1
@dataclasses.dataclass
class Item:
    name: str
    tags: list[str] = dataclasses.field(default_factory=list)
    more: Optional[dict[str, Any]] = None
dataclasses.asdict(Item(Colour.RED.name)), Item("b")
""",
    """
import asyncio
async def work(i):
    await asyncio.sleep(0)
    return i
async def main():
    fetch(1).close()
    return await asyncio.gather(*map(work, range(n)))
asyncio.run(main())
""",
    """
import ast
from _isolet.guards import compile_guarded
code = compile_guarded(ast.parse("def f(x):\\n    while x: x = g(x['a'] / 2, k=[y for y in x])\\nfor a in b: print(f(a))"), "")
""",
    "import asyncio\nawait asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))",
)
