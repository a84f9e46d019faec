"""Text, data formats, and the parts of the standard library that programs lean on."""

import ast
import base64
import csv
import datetime
import difflib
import hashlib
import inspect
import io
import json
import pickle
import pprint
import re
import sqlite3
import statistics
import struct
import textwrap
import tokenize
import unicodedata
import urllib.parse
import xml.etree.ElementTree as ET
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from typing import Any


def read_code(text: str) -> int:
    tree = ast.parse(text)
    compile(text, "text", "exec")
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    return len(tokens) + len(list(difflib.unified_diff(text.splitlines(), ast.unparse(tree).splitlines())))


def read_prose(text: str) -> int:
    words = Counter(word.strip(".,:()").lower() for line in text.splitlines() for word in line.split())
    tidy = re.sub(r"\s+", " ", text).replace("self", "sélf").encode().decode()
    found = re.findall(r"\b(def|class) (\w+)\(([^)]*)\)|(\d+\.\d+)|'(.*?)'", tidy)
    letters = "".join(c.upper() if c.isalpha() else "-" for c in unicodedata.normalize("NFD", tidy[:20_000]))
    index = {
        word: tidy.find(word)
        for word in sorted(words, key=len)
        if word.startswith(("a", "s")) or word in letters
    }
    return len(textwrap.fill(tidy[:20_000])) + len(found) + len(index) + tidy.count("the")


def convert(rows: list[dict[str, Any]]) -> int:
    for _ in range(8):
        rows = json.loads(json.dumps(rows))
    table = io.StringIO()
    csv.writer(table).writerows(row.values() for row in pickle.loads(pickle.dumps(rows)))
    cells = [(int(n), name, float(price)) for n, name, price, _ in csv.reader(table.getvalue().splitlines())]
    database = sqlite3.connect(":memory:")
    database.execute("create table t(n, name, price)")
    database.executemany("insert into t values (?, ?, ?)", cells)
    page = "".join("<row id='{}' price='{:.2f}'>{}</row>".format(n, price, name) for n, name, price in cells)  # noqa: UP032
    packed = b"".join(struct.pack("<id", n, price) for n, _, price in database.execute("select * from t"))
    digests = [
        kind(base64.b64encode(packed)).hexdigest() for kind in (hashlib.md5, hashlib.sha1, hashlib.sha256)
    ]
    query = urllib.parse.parse_qs(urllib.parse.urlencode(dict(enumerate(digests * 200))))
    shown = json.dumps(rows[:1000], indent=2) + pprint.pformat(rows[:300]) + repr(rows)
    return len(ET.tostring(ET.fromstring(f"<t>{page}</t>"))) + len(query) + len(shown)


def account(rows: list[dict[str, Any]]) -> object:
    days = [datetime.datetime.strptime(row["day"], "%Y-%m-%d") for row in rows]
    months = Counter(f"{day + datetime.timedelta(hours=30):%Y-%m}" for day in sorted(days))
    total = sum(Decimal(str(row["price"])).quantize(Decimal("0.01")) * row["n"] for row in rows)
    prices = [row["price"] for row in rows]
    return (
        months,
        total,
        statistics.stdev(prices),
        statistics.median(prices),
        float(sum(Fraction(1, n) for n in range(1, 400))),
    )


start = datetime.date(2024, 1, 1)
rows = [
    {
        "n": n,
        "name": f"item {n:05d}",
        "price": round(n * 0.37 % 90, 3),
        "day": str(start + datetime.timedelta(n % 700)),
    }
    for n in range(5000)
]
texts = [inspect.getsource(module) for module in (csv, difflib, pprint, statistics, textwrap)]
result = [*map(read_code, texts), *map(read_prose, texts), convert(rows), account(rows)]
