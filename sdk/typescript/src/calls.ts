/** The tool calls of one run: starting them, aborting them, and gathering their answers as JSON. */
import { unlessAborted } from "./connection.js";
import { decodeCall } from "./result.js";
import type { Call, Toolbox } from "./tools.js";
import type { Turns } from "./turns.js";
import { encode } from "./values.js";

const MOST_IN_FLIGHT = 64;
/** Characters of answers, past which no more join one request. */
const BATCH = 1 << 20;

/** Anything can be thrown, even what a program gave. */
export function failure(id: number, error: unknown): string {
  const message = typeof error === "string" ? error : (error as { message?: unknown } | null)?.message;
  return JSON.stringify({
    id,
    error: typeof message === "string" ? message.toWellFormed() : "the tool failed",
  });
}

export const answer = (id: number, value: unknown): string =>
  value instanceof Error ? failure(id, value) : `{"id":${id},"value":${encode(value, "the answer")}}`;

/** @internal */
export class Calls {
  /** Each that has begun and is still wanted. */
  readonly #begun = new Map<number, AbortController>();
  /** A call counts until its function has really ended. */
  #inFlight = 0;
  #wake = (): void => undefined;
  readonly ready = new Map<number, string>();
  /** Those that have no function. */
  readonly paused = new Map<number, Call>();

  constructor(
    readonly toolbox: Toolbox,
    readonly turns?: Turns<unknown>,
  ) {}

  async #begin(json: Call): Promise<void> {
    const { id } = json;
    const controller = new AbortController();
    this.#begun.set(id, controller);
    this.#inFlight++;
    try {
      const call = decodeCall(json);
      const tool = (): ReturnType<Toolbox["call"]> => this.toolbox.call(call, controller.signal);
      const given = await (this.turns ? this.turns.waitFor(tool, controller.signal) : tool());
      if (!controller.signal.aborted && given) this.ready.set(id, answer(id, given.value));
      else if (!controller.signal.aborted) this.paused.set(id, call);
    } catch (error) {
      if (!controller.signal.aborted) this.ready.set(id, failure(id, error));
    } finally {
      this.#inFlight--;
      this.#wake();
    }
  }

  /** Aborts the calls that are not in the list. */
  keepOnly(pending: Call[]): void {
    const wanted = new Set(pending.map((call) => call.id));
    for (const [id, controller] of this.#begun) {
      if (wanted.has(id)) continue;
      if (!this.ready.delete(id) && !this.paused.delete(id)) controller.abort();
      this.#begun.delete(id);
    }
  }

  /** Returns once some answers are ready, or else all the calls are paused. */
  async advance(pending: Call[], signal: AbortSignal): Promise<void> {
    this.keepOnly(pending);
    for (let next = 0; ;) {
      signal.throwIfAborted();
      const woken = new Promise<void>((resolve) => (this.#wake = resolve));
      for (let call; this.#inFlight < MOST_IN_FLIGHT && (call = pending[next]); next++)
        if (!this.#begun.has(call.id)) void this.#begin(call);
      if (this.paused.size === pending.length) return;
      if (this.ready.size) return;
      await unlessAborted(woken, signal);
    }
  }

  /** As many answers as are sensible to send at once. A large one goes alone. */
  batch(): [number, string][] {
    const batch: [number, string][] = [];
    let size = 0;
    for (const entry of this.ready) {
      size += entry[1].length;
      if (batch.length && size > BATCH) break;
      batch.push(entry);
    }
    return batch;
  }
}
