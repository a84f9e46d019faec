/** Takes a run from its first request to its end or its pause, calling its tools on the way. */
import { answer, Calls, failure } from "./calls.js";
import { type Connection, GRACE, IsoletError, type Request, type Stream } from "./connection.js";
import { decodeCall, type Outcome, type Reply, Tally } from "./result.js";
import type { Toolbox } from "./tools.js";
import type { Turns } from "./turns.js";

export interface WaitOptions {
  /** Cancels the run. A session's turn is then rolled back. */
  signal?: AbortSignal;
  /** Gets the output while the program runs. */
  onOutput?: (text: string, stream: Stream) => unknown;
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
  /** A session's. */
  turns?: Turns<Result>;
}

/** @internal */
export function resultOf(
  setting: Setting,
  reply: Reply,
  tally = new Tally(),
  pending = reply.pending.map(decodeCall),
): Result {
  const { connection, turns } = setting;
  const inLine = turns?.inLine.bind(turns) ?? (<Value>(work: () => Promise<Value>) => work());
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
      if (!given.length)
        throw new TypeError("resume needs an object with at least one answer, under its call's id");
      return await inLine(() => drive(setting, request, options), options.signal);
    },
    dump: async () =>
      JSON.stringify(await (turns ?? connection).send({ method: "GET", path: `${path()}/export` })),
    abandon: async () => void (pending.length && (await inLine(() => abandon(setting, reply.run)))),
  };
  if (turns) turns.paused = undefined;
  const result = Object.assign(Object.create(methods) as typeof methods, tally.outcome(reply, pending));
  if (turns && pending.length) turns.paused = { run: reply.run, result };
  return result;
}

const abandon = ({ turns, connection }: Setting, run?: string, signal?: AbortSignal): Promise<void> =>
  turns?.abandon(run, signal) ?? connection.delete(`runs/${run}`, signal);

/** The requests of one call of `run` or `resume`. */
class Driver {
  readonly #calls: Calls;
  readonly #tally = new Tally();
  readonly mishap = new AbortController();
  /** What `onOutput` threw. */
  #thrown?: { error: unknown };
  /** The run, once a reply has told that it waits. */
  #waiting?: string;

  constructor(
    readonly setting: Setting,
    readonly options: WaitOptions,
  ) {
    this.#calls = new Calls(setting.toolbox, setting.turns);
  }

  readonly #hear = (text: string, stream: Stream): void => {
    const stop = (error: unknown): void => {
      this.#thrown ??= { error };
      this.mishap.abort(error);
    };
    try {
      if (!this.mishap.signal.aborted) Promise.resolve(this.options.onOutput?.(text, stream)).catch(stop);
    } catch (error) {
      stop(error);
    }
  };

  async #post(request: Omit<Request, "method">): Promise<Reply> {
    const { turns, connection } = this.setting;
    const usual = {
      signal: this.mishap.signal,
      onOutput: this.options.onOutput && this.#hear,
      isMinimal: true,
    };
    const reply = await (turns ?? connection).send<Reply>({ method: "POST", ...usual, ...request });
    this.#waiting = reply.pending.length ? reply.run : undefined;
    this.#tally.add(reply);
    return reply;
  }

  #answer(answers: string[]): Promise<Reply> {
    const body = `{"answers":[${answers.join()}],"seen":${this.#tally.seen}}`;
    return this.#post({ path: `runs/${this.#waiting}/answers`, body, isPatient: true });
  }

  /** Answers that are more than the service takes fail their calls. */
  #answerSome(): Promise<Reply> {
    const batch = this.#calls.batch();
    return this.#answer(batch.map(([, json]) => json)).catch((error: unknown) => {
      if (!(error instanceof IsoletError && error.status === 413)) throw error;
      return this.#answer(batch.map(([id]) => failure(id, error)));
    });
  }

  async #toEnd(first: Omit<Request, "method">): Promise<Result> {
    const { signal } = this.mishap;
    let reply = await this.#post(first);
    while (this.#waiting) {
      await this.#calls.advance(reply.pending, signal);
      if (this.#calls.ready.size) reply = await this.#answerSome();
      else if (reply.abridged) reply = await this.#answer([]);
      else return resultOf(this.setting, reply, this.#tally, [...this.#calls.paused.values()]);
    }
    const result = resultOf(this.setting, reply, this.#tally);
    if (this.#thrown || reply.error?.kind === "cancelled") signal.throwIfAborted();
    return result;
  }

  /** A run that it leaves waiting is abandoned, since the caller has no hold of it. */
  async drive(first: { path: string; body: string }): Promise<Result> {
    const { turns } = this.setting;
    const onUnknown = (key: string): void => void (turns && !turns.paused && (turns.stray = { key }));
    try {
      return await this.#toEnd({ ...first, onUnknown });
    } catch (error) {
      this.#calls.keepOnly([]);
      const waiting = this.#waiting;
      if (!waiting) throw error;
      await abandon(this.setting, waiting, AbortSignal.timeout(GRACE)).catch(
        () => turns && (turns.stray = { run: waiting }),
      );
      if (!(error instanceof IsoletError) || ["closed", "outcome_unknown"].includes(error.code)) throw error;
      const message = `the run was given up after it had called tools: ${error.message}`;
      throw new IsoletError(message, "interrupted", error.status, error.retryAfter, { cause: error });
    } finally {
      this.#calls.keepOnly([]);
    }
  }
}

/** @internal */
export async function drive(
  setting: Setting,
  first: { path: string; body: string },
  options: WaitOptions,
): Promise<Result> {
  const driver = new Driver(setting, options);
  const forward = (): void => driver.mishap.abort(options.signal?.reason);
  const owners = [setting.connection, setting.turns];
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", forward);
  for (const owner of owners) owner?.running.add(driver.mishap);
  try {
    return await driver.drive(first);
  } finally {
    for (const owner of owners) owner?.running.delete(driver.mishap);
    options.signal?.removeEventListener("abort", forward);
  }
}
