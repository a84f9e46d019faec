import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { report, tool } from "isolet";
import { z } from "zod";
import { failureOf, open, until, valueOf } from "./support.js";

const isolet = open();

void test("a plain function takes positional arguments", async () => {
  const tools = { f: (...args: unknown[]) => args, "a-b": tool({ execute: () => Promise.resolve() }) };
  assert.deepEqual(await valueOf(isolet.run("f(1), tool('a-b')", { tools })), [[1], null]);
  assert.equal(
    await failureOf(isolet.run("f(k=2)", { tools })),
    "ToolError: f() takes only positional arguments",
  );
});

void test("a tool's failure is a ToolError, whatever it throws", async () => {
  const tools = { throws: (error: Error) => Promise.reject(error), odd: () => Symbol() };
  assert.equal(
    await failureOf(isolet.run("throws({'message': 'no \\ud800'})", { tools })),
    "ToolError: no \ufffd",
  );
  assert.equal(
    await failureOf(isolet.run("throws({'toString': 1})", { tools })),
    "ToolError: the tool failed",
  );
  assert.match(await failureOf(isolet.run("odd()", { tools })), /^ToolError: the answer is of type symbol/);
});

void test("a tool that would go unchecked is refused", async () => {
  const cases: [object, RegExp][] = [
    [{ parameters: z.object({}) }, /has 'parameters', but may have only/],
    [{ inputSchema: { a: z.number() } }, /must be z\.object/],
    [{ inputSchema: z.string() }, /must be z\.object/],
  ];
  for (const [f, words] of cases) await assert.rejects(isolet.run("1", { tools: { f } }), words);
});

void test("what a program's calls cost the client is bounded", async () => {
  let [prompts, bytes] = [0, 0];
  const counting: typeof fetch = async (to, init) => {
    const response = await fetch(to, init);
    prompts += Number((to as URL).pathname === "/v1/prompt");
    bytes += Number(response.headers.get("Content-Length"));
    return response;
  };
  const [client, tools] = [open({ fetch: counting }), { f: () => 0, ask: { inputSchema: z.object({}) } }];
  await Promise.all(Array.from({ length: 20 }, () => valueOf(client.run("f()", { tools }))));
  const paused = await client.run("open('big', 'w').write('x' * 10**6)\nfor _ in range(30): f()\nask()", {
    tools,
  });
  assert.deepEqual([prompts, paused.files.big?.length, bytes > 1e6 && bytes < 2e6], [1, 1e6, true]);
  const { calls } = await client.run("for _ in range(80): f('x' * 60_000)", { tools });
  assert.equal(
    calls.findIndex((call) => call.args === null),
    69,
  );
});

void test("an answer that is too large fails only its call", async () => {
  const source = "try: big()\nexcept ToolError as error: print(error)\nsmall()";
  const tools = { big: () => "x".repeat(3 << 20), small: () => 1 };
  for (const args of [
    ["--max-body", "1"],
    ["--max-message", "1"],
  ]) {
    const result = await open({ args }).run(source, { tools });
    assert.deepEqual([result.value, /limit/.test(result.stdout)], [1, true]);
  }
});

void test("the reads of a plain loop are in flight together", async () => {
  let begun = 0;
  const read = {
    early: true,
    execute: (n: number) => (begun++, until(() => begun === 20).then(() => n * 2)),
  };
  const result = await isolet.run("sum(read(n) for n in range(20))", { tools: { read } });
  assert.deepEqual([result.value, result.stats.earlyClaimed, result.calls.length], [380, 19, 20]);
  assert.deepEqual(result.calls.map((call) => [call.args?.[0], call.state]).at(-1), [19, "answered"]);
});

void test("a wasted read is aborted, and not waited for", async () => {
  let aborted = 0;
  const read = tool({
    early: true,
    inputSchema: z.object({ n: z.int() }),
    execute: ({ n }, { signal }) => n === 0 || sleep(1e6, 0, { signal }).catch(() => aborted++),
  });
  const result = await isolet.run("for n in range(5):\n    if read(n): break\nn", { tools: { read } });
  await until(() => aborted === 4);
  assert.deepEqual([result.value, result.stats.earlyWasted], [0, 4]);
});

void test("at most 64 calls are in flight", async () => {
  let [now, most] = [0, 0];
  const execute = async (): Promise<number> => ((most = Math.max(most, ++now)), await sleep(5), now--, 1);
  const source = "import asyncio\nsum(await asyncio.gather(*[f() for _ in range(500)]))";
  assert.equal(await valueOf(isolet.run(source, { tools: { f: { awaitable: true, execute } } })), 500);
  assert.equal(most, 64);
});

void test("output, displays and files add up over the calls", async () => {
  const source =
    "print(1); display(2); open('a', 'w').write('é'); f(); print(3); display(4); open('b', 'wb').write(b'\\xff')";
  const result = await isolet.run(source, { tools: { f: () => 0 } });
  assert.deepEqual(result.files, { a: new Uint8Array([0xc3, 0xa9]), b: new Uint8Array([255]) });
  assert.equal(report(result), "1\n3\n2\n4\n1");
});

const Order = z
  .object({ id: z.int(), status: z.enum(["open", "lost"]), placed: z.date() })
  .meta({ title: "Order" });
const orders = tool({
  description: "The orders of a customer.",
  inputSchema: z.object({ limit: z.int().default(3), from: z.string().describe("A name.") }),
  outputSchema: z.array(Order),
  execute: ({ from, limit }) => [{ id: limit, status: from, placed: new Date(0) }],
});

void test("stubs from Zod", async () => {
  assert.equal(
    await isolet.stubs({ orders }),
    `from datetime import datetime
from typing import Literal, TypedDict

class Order(TypedDict):
    id: int
    status: Literal['open', 'lost']
    placed: datetime

def orders(from_: str, limit: int = 3) -> list[Order]:
    """The orders of a customer.

    from_: A name.
    """
`,
  );
  assert.match(await isolet.prompt({ orders }), /CPython 3\.13.*starts afresh.*def orders/s);
});

void test("a call is bound to its schema, and checked", async () => {
  const tools = { orders };
  const source = "[(o['id'], o['placed'].year) for o in orders('a') + orders(limit=5, from_='b')]";
  assert.deepEqual(await valueOf(isolet.run(source, { tools })), [
    [3, 1970],
    [5, 1970],
  ]);
  for (const [call, words] of [
    ["orders()", "from_ is missing"],
    ["orders('a', 1, 2)", "at most 2 positional"],
    ["orders('a', from_='b')", "from_ is given twice"],
    ["orders('a', size=1)", "no argument 'size'"],
    ["orders('a', 'b')", "limit: Invalid input"],
  ] as const)
    assert.match(
      await failureOf(isolet.run(call, { tools })),
      new RegExp(`^ToolError: orders\\(\\): .*${words}`),
    );
});

void test("the types of Zod that JSON lacks", async () => {
  let got: unknown;
  const inputSchema = z.object({
    a: z.array(z.bigint().nullable()),
    b: z.map(z.string(), z.set(z.bigint())),
    c: z.instanceof(Uint8Array),
    d: z.date(),
    e: z.number().optional(),
    f: z.string().optional(),
  });
  const tools = { f: tool({ inputSchema, execute: (input) => void (got = input) }) };
  assert.match(
    await isolet.stubs(tools),
    /def f\(a: list\[int \| None\], b: dict\[str, set\[int\]\], c: bytes, d: datetime, /,
  );
  await valueOf(
    isolet.run("import datetime\nf([1, None], {'k': {2}}, b'', datetime.date(1970, 1, 1), 10**18, None)", {
      tools,
    }),
  );
  assert.deepEqual(got, {
    a: [1n, null],
    b: new Map([["k", new Set([2n])]]),
    c: new Uint8Array(),
    d: new Date(0),
    e: 1e18,
  });
});

void test("plain JSON Schema, which the service checks on request", async () => {
  const inputSchema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const tools = {
    f: tool<{ n: number }>({ inputSchema, validate: true, final: true, execute: ({ n }) => n + 1 }),
  };
  assert.equal(await valueOf(isolet.run("f(1); 0", { tools })), 2);
  assert.equal(await failureOf(isolet.run("f('1')", { tools })), "ToolError: f(): n must be int, not '1'");
});

void test("a run pauses, and goes on here or in another service", async () => {
  const tools = { refund: { inputSchema: z.object({ dollars: z.number() }) }, fee: () => 1 };
  const paused = await isolet.run("print('a'); [refund(fee()), fee()]", { tools });
  assert.deepEqual(paused.pending, [{ id: 2, name: "refund", args: [1], kwargs: {}, input: { dollars: 1 } }]);
  await assert.rejects(paused.resume({ 7: 0 }), /no pending call has the id 7/);
  const saved = await paused.dump();
  const resumed = await paused.resume({ 2: 10n ** 30n });
  assert.deepEqual([paused.stdout, resumed.stdout, resumed.value], ["a\n", "", [10n ** 30n, 1]]);
  await assert.rejects(resumed.dump(), /not paused/);
  assert.equal(
    await failureOf(open().resume(saved, { 2: new Error("denied") }, { tools })),
    "ToolError: denied",
  );
  assert.match(await failureOf(isolet.run("refund('lots')", { tools })), /dollars: Invalid input/);
});
