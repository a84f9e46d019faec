"""Classes, closures, generators and exceptions."""

import asyncio
import contextlib
import copy
import dataclasses
import enum
import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Kind(enum.Enum):
    SALE = 1
    REFUND = 2


class Money(NamedTuple):
    cents: int
    currency: str


@dataclasses.dataclass(order=True)
class Event:
    day: int
    account: str
    kind: Kind = dataclasses.field(compare=False)
    amount: Money


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x: float, y: float) -> None:
        self.x = x
        self.y = y

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y)

    def scaled(self, by: float = 0.5) -> "Vector":
        return Vector(self.x * by, self.y * by)


class Node:
    made = 0

    def __init__(self, key: int) -> None:
        self.key = key
        self.left: Node | None = None
        self.right: Node | None = None

    def __contains__(self, key: int) -> bool:
        node: Node | None = self
        while node is not None and node.key != key:
            node = node.left if key < node.key else node.right
        return node is not None

    def keys(self) -> Iterator[int]:
        if self.left:
            yield from self.left.keys()
        yield self.key
        if self.right:
            yield from self.right.keys()

    def insert(self, key: int) -> None:
        child = self.left if key < self.key else self.right
        if child is not None:
            child.insert(key)
        elif key < self.key:
            self.left = type(self)(key)
        else:
            self.right = type(self)(key)


class Counted(Node):
    def __init__(self, key: int) -> None:
        super().__init__(key)
        self.inserts = 0

    @property
    def is_leaf(self) -> bool:
        return not self.inserts

    def insert(self, key: int) -> None:
        self.inserts += self.is_leaf or 1
        super().insert(key)


def logged(function: Callable[..., Any]) -> Callable[..., Any]:
    calls = 0

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        nonlocal calls
        calls += 1
        return function(*args, **kwargs)

    return wrapper


@logged
def settle(event: Event, *, books: dict[str, int]) -> None:
    match event:
        case Event(kind=Kind.SALE, amount=(cents, "EUR")):
            books[event.account] += cents
        case _ if isinstance(event.amount, Money) and hasattr(event, "day"):
            raise ValueError(event.day)


@functools.cache
def ways(steps: int) -> int:
    return 1 if steps < 2 else ways(steps - 1) + ways(steps - 2)


async def relay(queue: "asyncio.Queue[int]", count: int) -> int:
    async def double(n: int) -> int:
        return n * 2

    total = 0
    for n in range(count):
        await queue.put(n)
        await asyncio.sleep(0)
        total += sum([await double(k) for k in range(await queue.get() % 20)])
    return total


async def relays() -> list[int]:
    queue: asyncio.Queue[int] = asyncio.Queue()
    return await asyncio.gather(*(relay(queue, 200) for _ in range(20)))


events = [
    Event(n * 37 % 365, f"acct-{n % 50}", Kind(1 + (n % 9 == 0)), Money(n, "EUR")) for n in range(15_000)
]
books: dict[str, int] = defaultdict(int)
for event in sorted(events):
    with contextlib.suppress(ValueError):
        settle(event, books=books)
place = Vector(0.0, 0.0)
for n in range(80_000):
    place = (place + Vector(1.5, n)).scaled()
for kind in (Node, Counted):
    tree = kind(5000)
    for n in range(10_000):
        tree.insert(n * 7919 % 10_007)
result = [
    sum(n in tree for n in range(15_000)),
    [functools.reduce(operator.xor, tree.keys()) for _ in range(5)],
    len(copy.deepcopy([dataclasses.asdict(event) for event in events[:800]])),
    [ways(n) % 10 for n in range(200)],
    asyncio.run(relays()),
]
