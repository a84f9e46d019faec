"""Arithmetic, and the loops of everyday algorithms."""

import bisect
import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Iterator


def primes(limit: int) -> list[int]:
    sieve = [True] * limit
    for n in range(2, math.isqrt(limit) + 1):
        if sieve[n]:
            for multiple in range(n * n, limit, n):
                sieve[multiple] = False
    return [n for n in range(2, limit) if sieve[n]]


def collatz(n: int) -> int:
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return steps


def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        before, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(before[j + 1] + 1, row[-1] + 1, before[j] + (x != y)))
    return row[-1]


def merge_sort(values: list[float]) -> list[float]:
    if len(values) <= 1:
        return values
    left, right = merge_sort(values[: len(values) // 2]), merge_sort(values[len(values) // 2 :])
    merged, i, j = [], 0, 0
    while i < len(left) and j < len(right):
        if left[i] <= right[j]:
            merged.append(left[i])
            i += 1
        else:
            merged.append(right[j])
            j += 1
    return merged + left[i:] + right[j:]


def eliminate(matrix: list[list[float]]) -> None:
    size = len(matrix)
    for column in range(size):
        pivot = max(range(column, size), key=lambda row: abs(matrix[row][column]))
        matrix[column], matrix[pivot] = matrix[pivot], matrix[column]
        for row in matrix[column + 1 :]:
            factor = row[column] / matrix[column][column]
            for k in range(column, size):
                row[k] -= factor * matrix[column][k]


def pendulum(steps: int) -> float:
    angle, speed, energy = 1.0, 0.0, 0.0
    for step in range(steps):
        speed += -9.81 * math.sin(angle) * 0.001
        angle += speed * 0.001
        energy += (0.5 * speed**2 + math.sqrt(angle * angle + 1.0)) / (step + 1)
    return energy


def neighbours(x: int, y: int, size: int) -> Iterator[tuple[int, int]]:
    for dx, dy in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        if 0 <= x + dx < size and 0 <= y + dy < size:
            yield x + dx, y + dy


def routes(size: int) -> tuple[int, int]:
    costs, queue = {(0, 0): 0}, [(0, (0, 0))]
    while queue:
        cost, place = heapq.heappop(queue)
        for x, y in neighbours(*place, size):
            if (longer := cost + (x * 7 + y * 13) % 10) < costs.get((x, y), math.inf):
                costs[x, y] = longer
                heapq.heappush(queue, (longer, (x, y)))
    seen, frontier = {(0, 0)}, deque([(0, 0)])
    while frontier:
        fresh = set(neighbours(*frontier.popleft(), size)) - seen
        seen |= fresh
        frontier.extend(fresh)
    return max(costs.values()), len(seen)


def partitions(n: int, largest: int) -> int:
    return (
        1
        if n == 0
        else 0
        if n < 0 or not largest
        else partitions(n - largest, largest) + partitions(n, largest - 1)
    )


def checksum(data: bytes) -> int:
    value = 2166136261
    for byte in data:
        value = ((value ^ byte) * 16777619 + (value << 1)) % 2**32
    return value


rng = random.Random(1)
found = primes(300_000)
samples = merge_sort([rng.gauss(0, 1) for _ in range(20_000)])
eliminate([[rng.random() for _ in range(90)] for _ in range(90)])
big = math.factorial(1500)
result = [
    sum(bisect.bisect(found, n) for n in range(20_000)),
    max(map(collatz, range(1, 4000))),
    edit_distance("sandboxed python " * 20, "boxed in sand, a python " * 15),
    sum(x * y for x, y in zip(samples, reversed(samples), strict=True)),
    pendulum(100_000),
    routes(110),
    partitions(36, 36),
    checksum(rng.randbytes(60_000)),
    sum((big * n + big) // (big // 7**n) % 1009 for n in range(400))
    + pow(3, big, 10**40 + 121)
    + len(str(big)),
    sum(a < b > c for a, b, c, *_ in itertools.permutations(range(8))),
    len(sorted(rng.choices(found, k=50_000))),
]
