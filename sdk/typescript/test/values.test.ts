import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { exactDate, Tagged } from "isolet";
import { failureOf, open, valueOf } from "./support.js";

const isolet = open();
const vectors = JSON.parse(readFileSync("values.json", "utf8")) as {
  prelude: string;
  values: { name: string; python: string; json: string; typescript?: string }[];
  refused: { tag: string; content: unknown }[];
};

const natives: Record<string, unknown> = {
  none: null,
  true: true,
  zero: 0,
  negative: -7,
  "largest safe integer": 2 ** 53 - 1,
  "past a double": 2n ** 53n + 1n,
  "least of 64 bits": -(2n ** 63n),
  "past 64 bits": 2n ** 64n,
  "past 2,048 bits": -(2n ** 2052n),
  fraction: 0.1,
  "whole float": 1,
  "minus zero": -0,
  "large float": 2 ** 60,
  "tiny float": 5e-324,
  nan: NaN,
  infinity: Infinity,
  "minus infinity": -Infinity,
  text: 'q"\\/\n\0\u2028é😀',
  "digits in text": ['\\"', " 12345678901234567890", 12345678901234567890n],
  "lone surrogate": "\ufeffa\ud800é",
  bytes: new Uint8Array([0, 255]),
  "no bytes": new Uint8Array(),
  bytearray: new Uint8Array([104, 105]),
  list: [1, [null], "a"],
  "empty list": [],
  tuple: [1, [2]],
  set: new Set([1, 2]),
  "empty set": new Set(),
  frozenset: new Set([1]),
  "set of a tuple": new Set([[1, new Set([2])]]),
  dict: { a: 1, b: {} },
  "dict with integer keys": new Map([
    [2, "b"],
    [1, "a"],
  ]),
  "dict with a tuple key": new Map([[[1, 2], [3]]]),
  "dict like a tag": { "$py:int": 1 },
  "dict with two such keys": { "$py:int": 1, "$py:set": 2 },
  "dict with __proto__": { ["__proto__"]: { a: 1 } },
  "dict with a surrogate key": { "\udfff": 1 },
  decimal: new Tagged("decimal", "1.10"),
  date: new Date("2024-02-29"),
  "first date": new Date("0001-01-01"),
  time: new Tagged("time", "09:30:00"),
  "datetime in UTC": new Date("2024-01-02T03:04:05.006Z"),
  "naive datetime": new Date("2024-01-02T03:04:05Z"),
  "datetime with an offset": new Date("2024-01-02T05:00:07Z"),
  "datetime with a named offset": new Date("2024-01-01T15:00:00Z"),
  "datetime with an offset named like a zone": new Date("2024-01-02T00:00:30Z"),
  "datetime in a zone": new Date("2024-10-27T00:30:00Z"),
  "datetime in a fold": new Date("2024-10-27T01:30:00Z"),
  timedelta: new Tagged("timedelta", [-1, 86399, 999999]),
  "longest timedelta": new Tagged("timedelta", [999999999, 86399, 999999]),
};

for (const { name, python, json, typescript = python } of vectors.values)
  void test(name, async () => {
    const value = await valueOf(isolet.run(vectors.prelude + python));
    assert.deepEqual(value, natives[name]);
    if (value instanceof Date)
      assert.deepEqual([exactDate(value).content], Object.values(JSON.parse(json) as object));
    const source = `${vectors.prelude}[repr(each) for each in (x, echo(${python}), ${typescript})]`;
    const tools = { echo: (given: unknown) => given };
    const [asInput, asAnswer, wanted] = (await valueOf(
      isolet.run(source, { inputs: { x: value }, tools }),
    )) as string[];
    assert.deepEqual([asInput, asAnswer], [wanted, wanted]);
  });

void test("a wrong tag is refused", async () => {
  for (const { tag, content } of vectors.refused)
    assert.match(
      await failureOf(isolet.run("x", { inputs: { x: new Tagged(tag, content) } })),
      /^ValueError/,
    );
});

void test("what only JavaScript has", async () => {
  const changed = (await valueOf(isolet.run(`${vectors.prelude}date(2024, 1, 1)`))) as Date;
  changed.setUTCHours(5);
  const x = [
    undefined,
    { a: undefined },
    new Int16Array([-1]),
    Buffer.from("hi"),
    new URL("a:b"),
    1n,
    changed,
  ];
  assert.equal(
    await valueOf(isolet.run("repr(x)", { inputs: { x } })),
    "[None, {}, [-1], b'hi', 'a:b', 1, datetime.datetime(2024, 1, 1, 5, 0, tzinfo=datetime.timezone.utc)]",
  );
});

void test("what cannot cross is named", async () => {
  const cycle: unknown[] = [];
  cycle.push(cycle, cycle);
  const cases: [unknown, RegExp][] = [
    [{ rows: [1, () => 2] }, /the input x\["rows"\]\[1\] is of type function/],
    [Promise.resolve(), /is of type Promise/],
    [new Set([{}]), /cannot be a key or a set's member/],
    [new Date(NaN), /outside the years/],
    [cycle, /has a cycle/],
  ];
  for (const [x, words] of cases) await assert.rejects(isolet.run("x", { inputs: { x } }), words);
});

void test("large and deep values", async () => {
  const source = "a = []\nfor _ in range(990): a = [a]\n['\\\\' * 3_000_000, bytes(3_000_000), 10**20, a]";
  const x = await valueOf(isolet.run(source));
  const sizes = await valueOf(isolet.run("len(x[0]), len(x[1]), x[2]", { inputs: { x } }));
  assert.deepEqual(sizes, [3_000_000, 3_000_000, 10n ** 20n]);
});

void test("keys that collide in V8 are not put in a Set", async () => {
  const sets = await valueOf(isolet.run("[{i << 64 for i in range(1, 100_000)}, {1}]"));
  const [colliding, small] = sets as [Tagged, Set<number>];
  assert.deepEqual(
    [colliding.tag, (colliding.content as unknown[]).length, small],
    ["set", 99_999, new Set([1])],
  );
  assert.equal(((await valueOf(isolet.run("set(range(300_000))"))) as Set<number>).size, 300_000);
});
