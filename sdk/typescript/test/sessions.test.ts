import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "isolet";
import { z } from "zod";
import { open, valueOf } from "./support.js";

const isolet = open();

void test("the options of a run", async () => {
  const source =
    "import os, random, sys\n[input(), os.environ['A'], open('d/f', 'rb').read(), sys.maxsize, random.random()]";
  const options = {
    stdin: "in",
    env: { A: "b" },
    files: { "d/f": new Uint8Array([255]) },
    wideMaxsize: true,
    seed: 1,
  };
  const value = (await valueOf(isolet.run(source, options))) as unknown[];
  assert.deepEqual(value.slice(0, 4), ["in", "b", new Uint8Array([255]), 2n ** 63n - 1n]);
  assert.deepEqual(await valueOf(isolet.run(source, options)), value);
  assert.equal(await valueOf(isolet.run("(1,)", { returns: "text" })), "(1,)");
  assert.equal((await isolet.run("while True: pass", { limits: { cpu: 0.05 } })).error?.kind, "cpu");
  await assert.rejects(isolet.run("1", { limits: { cpu: 1e6 } }), {
    name: "IsoletError",
    status: 400,
    code: "bad_request",
  });
});

void test("turns wait for one another, and a copy goes its own way", async () => {
  const tools = { slow: () => sleep(20, 1) };
  await using session = await isolet.session({ tools });
  const [, , fork] = await Promise.all([
    session.run("xs = [slow()]"),
    session.run("xs.append(slow())"),
    session.fork(),
  ]);
  assert.deepEqual(await valueOf(fork.run("xs.append(2); xs")), [1, 1, 2]);
  assert.equal(await valueOf(session.run("other()", { tools: { other: () => 5 } })), 5);
  for (const copy of [
    await open().load(await session.dump(), { tools }),
    await isolet.attach(session.id, { tools }),
  ])
    assert.deepEqual(await valueOf(copy.run("xs + [slow()]")), [1, 1, 1]);
  await fork.close();
  await fork.close();
  await assert.rejects(fork.run("1"), { code: "not_found" });
});

void test("files", async () => {
  const path = "my notes/é?#%.txt";
  const session = await isolet.session({
    tools: { peek: (): Promise<Uint8Array> => session.readFile(path) },
  });
  await session.writeFile(path, "tea");
  await session.writeFile("empty", new Uint8Array());
  assert.deepEqual(await session.files(), { empty: 0, [path]: 3 });
  assert.equal(await valueOf(session.run("peek().decode()")), "tea");
  await session.deleteFile(path);
  await assert.rejects(session.readFile(path), { code: "not_found" });
});

void test("a tool that would wait for its own turn is refused", async () => {
  const [session, other] = [await isolet.session(), await isolet.session()];
  const write = (): Promise<void> => session.writeFile("a", "tea");
  const through = async (): Promise<void> => {
    throw new Error((await other.run("write()", { tools: { write } })).error?.message);
  };
  for (const act of [write, through, () => session.run("1"), () => session.fork(), () => session.dump()]) {
    const { error } = await session.run("act()", { tools: { act } });
    assert.match(error?.message ?? "", /the session whose turn waits for it/);
  }
  let later: Promise<void> | undefined;
  const act = async (): Promise<void> => {
    await other.writeFile("a", "");
    later = sleep(0).then(write);
  };
  await valueOf(session.run("act()", { tools: { act } }));
  await later;
  assert.deepEqual(await session.files(), { a: 3 });
});

void test("a tool whose turn was cancelled may change the session", async () => {
  const [session, cancel] = [await isolet.session(), new AbortController()];
  let writing: Promise<void> | undefined;
  const act = async (): Promise<void> => {
    cancel.abort();
    await (writing = sleep(0).then(() => session.writeFile("a", "tea")));
  };
  await assert.rejects(session.run("act()", { tools: { act }, signal: cancel.signal }));
  await writing;
  assert.deepEqual(await session.files(), { a: 3 });
});

void test("a paused turn is in each copy", async () => {
  const session = await isolet.session({ tools: { ask: {} } });
  await session.run("x = 0");
  assert.equal(await session.run("x = 1; x += ask(); x"), session.paused);
  await assert.rejects(session.run("x"), /resume or abandon/);
  const [fork, loaded] = [await session.fork(), await isolet.load(await session.dump())];
  assert.deepEqual((await isolet.attach(session.id)).paused?.pending, session.paused?.pending);
  assert.deepEqual(
    [(await fork.paused?.resume({ 1: 2 }))?.value, (await loaded.paused?.resume({ 1: 3 }))?.value],
    [3, 4],
  );
  await session.paused?.abandon();
  assert.deepEqual([session.paused, fork.paused, await valueOf(session.run("x"))], [undefined, undefined, 0]);
});

void test("output comes while the program runs", async () => {
  const heard: string[] = [];
  const onOutput = (text: string, stream: string): void => void heard.push(`${stream} ${text}`);
  const source = "import sys\nsys.stdout.write('é')\nn = count()\nsys.stderr.write('b')\nn";
  const result = await isolet.run(source, { onOutput, tools: { count: () => heard.length } });
  assert.deepEqual(
    [heard, result.value, result.stdout, result.stderr],
    [["stdout é", "stderr b"], 1, "é", "b"],
  );
});

void test("an abort rolls the turn back, whatever it is doing", async () => {
  let controller = new AbortController();
  let toolSignal: AbortSignal | undefined;
  const hang = tool({
    inputSchema: z.object({}),
    execute: (_, { signal }) => (
      (toolSignal = signal),
      controller.abort(new Error("enough")),
      new Promise(() => 0)
    ),
  });
  const session = await isolet.session({ tools: { hang } });
  await session.run("import time\nx = 0");
  for (const source of ["print(1)\nwhile True: pass", "print(1); time.sleep(50)", "hang()"]) {
    controller = new AbortController();
    const options = { signal: controller.signal, onOutput: () => controller.abort(new Error("enough")) };
    await assert.rejects(session.run(`x = 1\n${source}`, options), /enough/);
    assert.equal(await valueOf(session.run("x")), 0);
  }
  assert.ok(toolSignal?.aborted);
  await assert.rejects(session.run("x = 1", { signal: AbortSignal.abort() }), { name: "AbortError" });
  await assert.rejects(
    session.run("x = 1; print(); time.sleep(50)", { onOutput: () => assert.fail("mine") }),
    /mine/,
  );
  assert.equal(await valueOf(session.run("x")), 0);
});

void test("whenever an abort comes, a turn is kept just if it gives a result", async () => {
  const session = await isolet.session({ tools: { f: () => 1 } });
  let kept = 0;
  await session.run("n = 0");
  for (let round = 0; round < 100; round++) {
    const result = await session
      .run("n += f(); f()", { signal: AbortSignal.timeout(round % 10) })
      .catch(() => undefined);
    kept += Number(result?.ok === true);
  }
  assert.equal(await valueOf(session.run("n")), kept);
});

void test("an old result or another client leaves a waiting turn alone", async () => {
  const session = await isolet.session({ tools: { ask: {} } });
  const other = await isolet.attach(session.id);
  const old = await session.run("ask()");
  await old.resume({ 1: 0 });
  const paused = await session.run("ask()");
  await old.abandon();
  await assert.rejects(other.run("1"), { code: "conflict" });
  await other.dump();
  assert.equal(session.paused, paused);
  assert.equal(await valueOf(paused.resume({ [paused.pending[0]?.id ?? 0]: 5 })), 5);
});

void test("one client's requests never collide", async () => {
  const statuses = new Set<number>();
  const noting: typeof fetch = (to, init) =>
    fetch(to, init).then((response) => (statuses.add(response.status), response));
  const session = await open({ fetch: noting }).session();
  await Promise.all(
    Array.from({ length: 20 }, () => [session.run("sum(range(10**5))"), session.files()]).flat(),
  );
  assert.deepEqual(statuses, new Set([201, 200]));
});

void test("closing cancels a run that is in a tool", async () => {
  const client = open();
  const session = await client.session();
  for (const owner of [session, client]) {
    const hang = (): Promise<void> => (void owner.close(), new Promise(() => 0));
    await assert.rejects(owner.run("hang()", { tools: { hang } }), { code: "closed" });
  }
});

void test("an async onOutput that fails cancels the run", async () => {
  const onOutput = (): Promise<void> => Promise.reject(new Error("mine"));
  await assert.rejects(isolet.run("print()\nwhile True: pass", { onOutput }), /mine/);
});
