/** Takes a run from its first request to its end or its pause, calling its tools on the way. */
import { type Connection, GRACE, IsoletError, type Stream, unlessAborted } from "./connection.js";
import { decodeCall, type Outcome, type Reply, Tally } from "./result.js";
import type { Call, Toolbox } from "./tools.js";
import { encode } from "./values.js";

export interface WaitOptions {
  /** Cancels the run. A session's turn is then rolled back. */
  signal?: AbortSignal;
  /** Gets the output while the program runs. */
  onOutput?: (text: string, stream: Stream) => void;
}

/** By the ids of pending calls. The program gets an `Error` as a `ToolError`. */
export type Answers = Readonly<Record<number, unknown>>;

/** Its methods are for a run that has paused, and so has `pending` calls. */
export interface Result extends Outcome {
  /** Answers some of the pending calls, and goes on. */
  resume(answers: Answers, options?: WaitOptions): Promise<Result>;
  /** Saves it for `Isolet.resume`. It goes on waiting here too, until you abandon it. */
  dump(): Promise<string>;
  /** Gives it up. A session's turn is rolled back. */
  abandon(): Promise<void>;
}

/** @internal */
export interface Setting {
  connection: Connection;
  toolbox: Toolbox;
  /** A session's: everything that changes its turn goes through this. */
  inTurn<Value extends Result | void>(
    this: void,
    work: () => Promise<Value>,
    signal?: AbortSignal,
  ): Promise<Value>;
}

const MOST_IN_FLIGHT = 64;
/** Characters of answers, past which no more join one request. */
const BATCH = 1 << 20;

const failure = (id: number, error: unknown): string =>
  JSON.stringify({ id, error: (error instanceof Error ? error.message : String(error)).toWellFormed() });

const answer = (id: number, value: unknown): string =>
  value instanceof Error ? failure(id, value) : `{"id":${id},"value":${encode(value, "the answer")}}`;

/** The tool calls of one run. */
class Calls {
  /** Each that has begun and is still wanted. */
  readonly #begun = new Map<number, AbortController>();
  /** A call counts until its function has really ended. */
  #inFlight = 0;
  #wake = (): void => undefined;
  readonly ready = new Map<number, string>();
  /** Those that have no function. */
  readonly paused = new Map<number, Call>();

  constructor(readonly toolbox: Toolbox) {}

  async #begin(json: Call): Promise<void> {
    const { id } = json;
    const controller = new AbortController();
    this.#begun.set(id, controller);
    this.#inFlight++;
    try {
      const call = decodeCall(json);
      const given = await this.toolbox.call(call, controller.signal);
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

/** @internal */
export function resultOf(
  setting: Setting,
  reply: Reply,
  tally = new Tally(),
  pending = reply.pending.map(decodeCall),
): Result {
  const { connection, inTurn } = setting;
  const path = (): string => {
    if (!pending.length) throw new TypeError("the run is not paused");
    return `runs/${reply.run}`;
  };
  const methods: Omit<Result, keyof Outcome> = {
    resume: async (answers, options = {}) => {
      const given = Object.entries(answers).map(([id, value]) => {
        if (!pending.some((call) => call.id === Number(id)))
          throw new TypeError(`no pending call has the id ${id}`);
        return answer(Number(id), value);
      });
      const request = { path: `${path()}/answers`, body: `{"answers":[${given.join()}]}` };
      return await inTurn(() => drive(setting, request, options), options.signal);
    },
    dump: async () => JSON.stringify(await connection.send({ method: "GET", path: `${path()}/export` })),
    abandon: async () => void (pending.length && (await inTurn(() => connection.delete(path())))),
  };
  return Object.assign(Object.create(methods) as typeof methods, tally.outcome(reply, pending));
}

/** @internal If it throws after its first reply, it abandons the run, since the caller has no hold of that. */
export async function drive(
  setting: Setting,
  first: { path: string; body: string },
  options: WaitOptions,
): Promise<Result> {
  const { connection } = setting;
  const [calls, tally, mishap] = [new Calls(setting.toolbox), new Tally(), new AbortController()];
  const { signal } = mishap;
  const forward = (): void => mishap.abort(options.signal?.reason);
  const hear = (text: string, stream: Stream): void => {
    try {
      if (!signal.aborted) options.onOutput?.(text, stream);
    } catch (error) {
      mishap.abort(error);
    }
  };
  const post = (path: string, body: string): Promise<Reply> =>
    connection.send({ method: "POST", path, body, signal, onOutput: options.onOutput && hear });
  const postAnswers = async (run?: string): Promise<Reply> => {
    const batch = calls.batch();
    try {
      return await post(`runs/${run}/answers`, `{"answers":[${batch.map(([, json]) => json).join()}]}`);
    } catch (error) {
      if (!(error instanceof IsoletError && error.status === 413)) throw error;
      return await post(
        `runs/${run}/answers`,
        `{"answers":[${batch.map(([id]) => failure(id, error)).join()}]}`,
      );
    }
  };

  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", forward);
  let reply: Reply | undefined;
  try {
    for (reply = await post(first.path, first.body); ; reply = await postAnswers(reply.run)) {
      tally.add(reply);
      const hasEnded = !reply.pending.length && reply.error?.kind !== "cancelled";
      if (!hasEnded || !options.signal?.aborted) signal.throwIfAborted();
      await (hasEnded ? undefined : calls.advance(reply.pending, signal));
      if (hasEnded || !calls.ready.size)
        return resultOf(setting, reply, tally, hasEnded ? [] : [...calls.paused.values()]);
    }
  } catch (error) {
    calls.keepOnly([]);
    if (reply?.pending.length)
      await connection.delete(`runs/${reply.run}`, AbortSignal.timeout(GRACE)).catch(() => undefined);
    throw error;
  } finally {
    calls.keepOnly([]);
    options.signal?.removeEventListener("abort", forward);
  }
}
