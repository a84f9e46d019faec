import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Isolet, type Options, type Result } from "isolet";

/** A client with a private service, which is closed when the tests end. */
export function open(options: Options = {}): Isolet {
  const isolet = new Isolet(options);
  after(() => isolet.close());
  return isolet;
}

export async function valueOf(running: Promise<Result>): Promise<unknown> {
  const result = await running;
  assert.equal(result.error, null);
  assert.ok(result.ok);
  return result.value;
}

export async function failureOf(running: Promise<Result>): Promise<string> {
  const { error } = await running;
  return `${error?.type}: ${error?.message}`;
}

export async function until(condition: () => boolean): Promise<void> {
  while (!condition()) await sleep(10);
}

/** Options that give every run the command `act`, and a function that counts its calls. */
export function withCommand(): { args: string[]; folder: string; acts: () => number } {
  const folder = mkdtempSync(join(tmpdir(), "isolet-"));
  writeFileSync(join(folder, "acts"), "");
  writeFileSync(
    join(folder, "tools.json"),
    '[{"name": "act", "command": ["sh", "-c", "echo >>acts; echo $PPID"]}]',
  );
  return {
    args: ["--tools", join(folder, "tools.json")],
    folder,
    acts: () => readFileSync(join(folder, "acts")).length,
  };
}
