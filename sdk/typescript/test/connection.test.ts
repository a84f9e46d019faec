import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Isolet } from "isolet";
import { open, until, valueOf, withCommand } from "./support.js";

const isAlive = (pid: number): boolean => existsSync(`/proc/${pid}/exe`);

/** A port on which nothing listens. */
async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

void test("a private service wants its token, is started again if it dies, and ends at close", async () => {
  let url = "";
  const isolet = open({
    ...withCommand(),
    fetch: (to, init) => ((url = (to as URL).origin), fetch(to, init)),
  });
  const first = (await valueOf(isolet.run("act()"))) as number;
  await assert.rejects(new Isolet({ url }).run("1"), { status: 401, code: "unauthorized" });
  process.kill(first, "SIGKILL");
  await until(() => !existsSync(`/proc/${first}`));
  const second = (await valueOf(isolet.run("act()"))) as number;
  await isolet.close();
  assert.deepEqual([first === second, isAlive(second)], [false, false]);
  await assert.rejects(isolet.run("1"), { code: "closed" });
});

void test("it neither outlives its parent nor keeps it alive", async () => {
  const script = `import { Isolet } from "isolet";
    console.log((await new Isolet({ args: ${JSON.stringify(withCommand().args)} }).run("act()")).value);`;
  const left = Number(execFileSync(process.execPath, ["--input-type=module", "-e", script]));
  const parent = spawn(process.execPath, [
    "--input-type=module",
    "-e",
    `${script} setInterval(() => 0, 1000);`,
  ]);
  const orphan = Number(String(await once(parent.stdout, "data")));
  assert.ok(left > 0 && isAlive(orphan));
  parent.kill("SIGKILL");
  await until(() => !isAlive(left) && !isAlive(orphan));
});

void test("a service that cannot be had is named", async () => {
  await assert.rejects(open({ command: "/absent" }).run("1"), /cannot start '\/absent'/);
  await assert.rejects(
    open({ args: ["--image", "absent"] }).run("1"),
    /did not start: isolet: no image named/,
  );
  await assert.rejects(open({ url: `http://${await freeAddress()}`, retries: 1 }).run("1"), {
    code: "unreachable",
  });
  assert.throws(() => new Isolet({ url: "localhost:8080" }), /must start with http/);
  assert.throws(() => new Isolet({ token: "key" }), /no url/);
});

void test("nothing runs twice when every reply is lost once", async () => {
  const { args, acts } = withCommand();
  const seen = new Set<string | null>();
  const lossy: typeof fetch = async (to, init) => {
    const [key, response] = [new Headers(init?.headers).get("Idempotency-Key"), await fetch(to, init)];
    if (seen.has(key)) return response;
    seen.add(key);
    await response.text();
    if (seen.size % 2) throw new TypeError("fetch failed");
    return new Response("<h1>Bad Gateway</h1>", { status: 502 });
  };
  let [calls, heard] = [0, ""];
  const session = await open({ args, fetch: lossy }).session({ tools: { f: () => ++calls } });
  await session.run("n = 0");
  const result = await session.run("n += 1; print(1); act(); f(); print(2); act(); n", {
    onOutput: (text) => (heard += text),
  });
  assert.deepEqual([result.value, result.stdout, heard, calls, acts()], [1, "1\n2\n", "1\n2\n", 1, 2]);
});

void test("a refusal does not hide what may have run, and a turn that was lost is not left waiting", async () => {
  let replies: (Response | "lost" | "real")[] = [];
  const faulty: typeof fetch = async (to, init) => {
    const reply = replies.shift() ?? "real";
    if (reply instanceof Response) return reply;
    const response = await fetch(to, init);
    return reply === "real" ? response : Promise.reject(new TypeError(await response.text()));
  };
  const refusal = (status: number): Response =>
    Response.json({ error: { code: "no", message: "no" } }, { status });
  const session = await open({ fetch: faulty, retries: 1 }).session({ tools: { f: () => 1 } });
  await session.run("n = 0");
  replies = ["lost", refusal(503)];
  await assert.rejects(session.run("n += f()"), { code: "outcome_unknown" });
  replies = ["real", "real", "real", refusal(500), refusal(500)];
  await assert.rejects(session.run("n += f()"), { code: "interrupted" });
  assert.equal(await valueOf(session.run("n")), 0);
});

void test("a lost turn is waited for, and another client's is left alone", async () => {
  let fault: "cut" | "drop" | undefined;
  const faulty: typeof fetch = async (to, init) => {
    if (!fault) return fetch(to, init);
    const reply = fault === "cut" && (await fetch(to, init));
    if (reply) await reply.body?.cancel();
    throw new TypeError("fetch failed");
  };
  const isolet = open({ fetch: faulty, retries: 0 });
  const session = await isolet.session({ tools: { ask: {} } });
  const lose = async (how: typeof fault): Promise<void> => {
    fault = how;
    const turn = session.run("import time; print(); time.sleep(0.5); ask()", { onOutput: () => 0 });
    await assert.rejects(turn, { code: "outcome_unknown" });
    fault = undefined;
  };
  await lose("cut");
  assert.equal(await valueOf(session.run("1")), 1);
  await lose("drop");
  const others = await (await isolet.attach(session.id)).run("ask()");
  await assert.rejects(session.run("1"), { code: "conflict" });
  assert.equal(await valueOf(others.resume({ 1: 2 })), 2);
});

void test("a lost turn is abandoned even if its reply was given up, and so was that of the deletion", async () => {
  let losing = "";
  const faulty: typeof fetch = async (to, init) => {
    const response = await fetch(to, init);
    if ((to as URL).pathname.includes("/requests/"))
      return Response.json({ error: { code: "conflict", message: "given up" } }, { status: 409 });
    if (init?.method !== losing) return response;
    if (losing === "DELETE") losing = "";
    throw new TypeError(await response.text());
  };
  const session = await open({ fetch: faulty, retries: 1 }).session({ tools: { ask: {} } });
  losing = "POST";
  await assert.rejects(session.run("ask()"), { code: "outcome_unknown" });
  losing = "DELETE";
  assert.equal(await valueOf(session.run("1")), 1);
});

void test("a turn that ends during an attach is not paused", async () => {
  const isolet = open({
    fetch: async (to, init) => {
      if ((to as URL).pathname.includes("/runs/") && init?.method === "GET") await paused.abandon();
      return fetch(to, init);
    },
  });
  const session = await isolet.session({ tools: { ask: {} } });
  const paused = await session.run("ask()");
  assert.equal((await isolet.attach(session.id)).paused, undefined);
});

void test("a stream that breaks is taken up where it stopped", async () => {
  for (const start of ["", "f()"]) {
    const cut = new AbortController();
    const isolet = open({
      fetch: (to, init) => fetch(to, cut.signal.aborted ? init : { ...init, signal: cut.signal }),
    });
    let heard = "";
    await isolet.run(`${start}\nimport time\nfor i in range(4): print(i); time.sleep(0.2)`, {
      tools: { f: () => 1 },
      onOutput: (text) => ((heard += text), cut.abort()),
    });
    assert.equal(heard, "0\n1\n2\n3\n");
  }
});

void test("a call that stays open is sent once, but is whole in a pause and after an attach", async () => {
  let bytes = 0;
  const counting: typeof fetch = async (to, init) => {
    const response = await fetch(to, init);
    bytes += Number(response.headers.get("Content-Length"));
    return response;
  };
  const isolet = open({ fetch: counting });
  let attached: unknown;
  const f = async (i: number): Promise<void> => {
    if (i === 29) attached = (await isolet.attach(session.id)).paused?.pending[0]?.args[0];
  };
  const session = await isolet.session({
    tools: { ask: { awaitable: true }, f: { awaitable: true, execute: f } },
  });
  const paused = await session.run(
    "import asyncio\nt = asyncio.ensure_future(ask('x' * 10**6))\nawait asyncio.sleep(0)\nfor i in range(30): await f(i)\nawait t",
  );
  const text = "x".repeat(1e6);
  assert.deepEqual(
    [paused.pending[0]?.args[0] === text, attached === text, Math.floor(bytes / 1e6)],
    [true, true, 3],
  );
});

void test("a run that a restart cut off is not run again", async () => {
  const { args, acts } = withCommand();
  const listen = ["--listen", await freeAddress()];
  const serve = (): ReturnType<typeof spawn> =>
    spawn(process.env.ISOLET_COMMAND ?? "", ["serve", "--child", ...listen, ...args]);
  let service = serve();
  const running = open({ url: `http://${listen[1]}/`, retries: 20 }).run(
    "import time\nact(); time.sleep(50)",
  );
  await until(() => acts() === 1);
  service.kill("SIGKILL");
  await once(service, "exit");
  service = serve();
  await assert.rejects(running, { status: 409, code: "outcome_unknown" }).finally(() => service.kill());
  assert.equal(acts(), 1);
});

void test("Retry-After is honoured", async () => {
  const { folder } = withCommand();
  const hash = Buffer.from(await crypto.subtle.digest("SHA-256", Buffer.from("key"))).toString("hex");
  writeFileSync(join(folder, "tenants"), `[a]\nkey = sha256:${hash}\nquota-requests = 1\n`);
  const replies: [number, number][] = [];
  const asTenant: typeof fetch = async (to, init) => {
    (init?.headers as Headers).set("Authorization", "Bearer key");
    const response = await fetch(to, init);
    replies.push([response.status, performance.now()]);
    return response;
  };
  const isolet = open({ args: ["--config", join(folder, "tenants")], fetch: asTenant });
  while (!replies.some(([status]) => status === 429)) await valueOf(isolet.run("1"));
  const [refused, taken] = replies.slice(-2);
  assert.ok(refused?.[0] === 429 && taken && taken[1] - refused[1] > 990);
});

void test("the package imports nothing of Node, so an edge runtime can load it", () => {
  const bundle = [
    "node_modules/isolet/dist/index.js",
    "--bundle",
    "--platform=neutral",
    "--outfile=edge.js",
    "--log-level=error",
  ];
  execFileSync("node_modules/esbuild/bin/esbuild", bundle);
  assert.doesNotMatch(readFileSync("edge.js", "utf8"), /^import |\bBuffer\b|require\(/m);
});
