/** The order of a session's turns and requests, and what is known of the turn that waits. */
import { type Connection, IsoletError, type Request, unlessAborted } from "./connection.js";

/** Takes its jobs one at a time. */
class Line {
  #last: Promise<unknown> = Promise.resolve();

  join<Value>(job: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    const done = unlessAborted(this.#last, signal).then(job);
    this.#last = Promise.allSettled([this.#last, done]).then(() => undefined);
    return done;
  }
}

/** The turns that wait for the code that is running, in a runtime that can follow code through its awaits. */
const hooks = globalThis.process?.getBuiltinModule?.("node:async_hooks");
const waiting = hooks && new hooks.AsyncLocalStorage<{ turns?: object }[]>();

/** @internal */
export class Turns<Paused> {
  paused?: { run?: string; result: Paused };
  /** A turn of ours that may have been left waiting. If its first reply was lost, only that request's key is known. */
  stray?: { run?: string; key?: string };
  /** Aborting one cancels a turn. */
  readonly running = new Set<AbortController>();
  readonly #turns = new Line();
  readonly #requests = new Line();

  constructor(
    readonly connection: Connection,
    readonly path: string,
  ) {}

  /** The service would refuse a second request, and have it wait a second. */
  send<Reply>(request: Request): Promise<Reply> {
    return this.#requests.join(() => this.connection.send<Reply>(request), request.signal);
  }

  /** Calls a tool of the turn that is running, which waits for it until the signal. */
  async waitFor<Value>(tool: () => Promise<Value>, signal: AbortSignal): Promise<Value> {
    const wait: { turns?: object } = { turns: this };
    signal.addEventListener("abort", () => (wait.turns = undefined));
    const outer = waiting?.getStore()?.filter(({ turns }) => turns) ?? [];
    try {
      return await (waiting ? waiting.run([...outer, wait], tool) : tool());
    } finally {
      wait.turns = undefined;
    }
  }

  /** For what changes or copies the session. */
  inLine<Value>(work: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    if (waiting?.getStore()?.some(({ turns }) => turns === this))
      return Promise.reject(
        new IsoletError("a tool cannot run, change or copy the session whose turn waits for it", "conflict"),
      );
    return this.#turns.join(async () => {
      if (this.stray) {
        const run = this.stray.run ?? (await this.#runOf(this.stray.key, signal));
        if (run) await this.abandon(run, signal);
        this.stray = undefined;
      }
      return work();
    }, signal);
  }

  /** Waits for the request to end. The session's own record could name another client's run, so it is the last resort. */
  async #runOf(key?: string, signal?: AbortSignal): Promise<string | undefined> {
    const get = async (path: string): Promise<string | undefined> =>
      (await this.send<{ run?: string }>({ method: "GET", path, signal })).run;
    return get(`requests/${key}`).catch((error: unknown) => {
      if (!(error instanceof IsoletError && [404, 409].includes(error.status))) throw error;
      return error.code === "conflict" ? get(this.path) : undefined;
    });
  }

  async abandon(run?: string, signal?: AbortSignal): Promise<void> {
    await this.#requests.join(() => this.connection.delete(`runs/${run}`, signal), signal);
    if (this.paused?.run === run) this.paused = undefined;
  }
}
