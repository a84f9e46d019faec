/** The order of a session's turns and requests, and what is known of the turn that waits. */
import { type Connection, type Request, unlessAborted } from "./connection.js";

/** Takes its jobs one at a time. */
class Line {
  #last: Promise<unknown> = Promise.resolve();

  join<Value>(job: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    const done = unlessAborted(this.#last, signal).then(job);
    this.#last = Promise.allSettled([this.#last, done]).then(() => undefined);
    return done;
  }
}

/** @internal */
export class Turns<Paused> {
  paused?: { run?: string; result: Paused };
  /** A turn of ours that may have been left waiting. Its id is not known if its first reply was lost. */
  stray?: { run?: string };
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

  /** For what changes or copies the session. */
  inLine<Value>(work: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    return this.#turns.join(async () => {
      if (this.stray) {
        const { run } = this.stray.run
          ? this.stray
          : await this.send<{ run?: string }>({ method: "GET", path: this.path, signal });
        if (run) await this.abandon(run, signal);
        this.stray = undefined;
      }
      return work();
    }, signal);
  }

  async abandon(run?: string, signal?: AbortSignal): Promise<void> {
    await this.#requests.join(() => this.connection.delete(`runs/${run}`, signal), signal);
    if (this.paused?.run === run) this.paused = undefined;
  }
}
