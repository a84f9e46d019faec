"""Programs that run before the snapshot. They may not call a tool, wait, print or write a file."""

PROGRAMS = (
    "1 + 1",
    "print(end='')\nresult = sum(i * i for i in range(n))",
    "def fail(): raise ValueError('rehearsed')\nfail()",
    """
import csv, io, json, math, re, statistics, textwrap
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
re.purge()
rows = list(csv.DictReader(io.StringIO("id,day,price\\nA-1,2024-01-31,1.50\\nB-22,2024-02-29,20.25\\n")))
totals = defaultdict(float)
for row in rows:
    if re.compile(r"^([A-Z]+)-(\\d+)$").match(row["id"]) and date.fromisoformat(row["day"]) < date(2025, 1, 1):
        totals[row["id"].lower()] += float(Decimal(row["price"]))
words = Counter(re.findall(r"\\b\\w+\\b", re.sub(r"\\s+|(?:x|yz)*?[^a-z.]{2,}", " ", "to be,  or not to be")))
when = datetime.strptime("2024-01-31 12:00", "%Y-%m-%d %H:%M") + timedelta(days=1)
Point = namedtuple("Point", "x y")
text = json.dumps(sorted(totals.items(), key=lambda item: -item[1])) + json.dumps(rows, indent=2, sort_keys=True)
{"top": words.most_common(2), "mean": statistics.mean([1, 2.5]), "when": f"{when:%F} {math.pi:.2f}", "day": when,
 "rows": json.loads(json.dumps(rows)), "name": (Path("a") / "b.txt").stem, "text": textwrap.dedent(text).split()}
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
