/** A session keeps its variables and files from one turn to the next. */
import { type Connection, unlessAborted } from "./connection.js";
import { programBody, type RunOptions } from "./program.js";
import type { Reply } from "./result.js";
import { drive, type Result, resultOf, type Setting } from "./run.js";
import { Toolbox, type Tools } from "./tools.js";

/** @internal */
export type SessionReply = { session: string } & Partial<Reply>;

export class Session {
  readonly id: string;
  /** The result of its turn, while that is paused. It must be resumed or abandoned before the next. */
  paused?: Result;

  readonly #connection: Connection;
  readonly #setting: Setting;
  #line: Promise<unknown> = Promise.resolve();
  /** A turn threw, so the service may still have it waiting. */
  #isUnsure = false;

  /** @internal */
  constructor(connection: Connection, toolbox: Toolbox, reply: SessionReply) {
    this.id = reply.session;
    this.#connection = connection;
    this.#setting = {
      connection,
      toolbox,
      inTurn: (work, signal) => this.#inLine(() => this.#turn(work), signal),
    };
    if (reply.pending?.length) this.paused = resultOf(this.#setting, reply as Reply);
  }

  #path(rest = ""): string {
    return `sessions/${encodeURIComponent(this.id)}${rest}`;
  }

  /** What changes or copies the session waits for what was asked before it. */
  #inLine<Value>(work: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    const before = this.#line;
    const done = unlessAborted(before, signal).then(async () => {
      if (this.#isUnsure) await this.#settle(signal);
      return work();
    });
    this.#line = Promise.allSettled([before, done]).then(() => undefined);
    return done;
  }

  async #settle(signal?: AbortSignal): Promise<void> {
    const { run } = await this.#connection.send<{ run?: string }>({
      method: "GET",
      path: this.#path(),
      signal,
    });
    if (run && !this.paused) await this.#connection.delete(`runs/${run}`, signal);
    if (!run) this.paused = undefined;
    this.#isUnsure = false;
  }

  async #turn<Value extends Result | void>(work: () => Promise<Value>): Promise<Value> {
    this.#isUnsure = true;
    const result = await work();
    this.#isUnsure = false;
    this.paused = result?.pending.length ? result : undefined;
    return result;
  }

  /** Runs a turn. Its own `tools` and `limits` hold for this turn only. */
  run(source: string, options: RunOptions = {}): Promise<Result> {
    return this.#setting.inTurn(async () => {
      const own = options.tools && (await Toolbox.open(this.#connection, options.tools, options.signal));
      const request = { path: this.#path("/run"), body: programBody(source, options, own) };
      return drive({ ...this.#setting, toolbox: own ?? this.#setting.toolbox }, request, options);
    }, options.signal);
  }

  /** What to tell a model that writes its turns, with its own tools or with these. */
  async prompt(tools?: Tools): Promise<string> {
    const { image } = await this.#connection.send<{ image?: string }>({ method: "GET", path: this.#path() });
    const toolbox = tools ? new Toolbox(tools) : this.#setting.toolbox;
    return (await toolbox.describe(this.#connection, { image, session: true })).prompt;
  }

  /** A copy that goes its own way, with the same tools. */
  fork(): Promise<Session> {
    return this.#inLine(async () => {
      const reply = await this.#connection.send<SessionReply>({ method: "POST", path: this.#path("/fork") });
      return new Session(this.#connection, this.#setting.toolbox, reply);
    });
  }

  /** Saves it for `Isolet.load`. */
  dump(): Promise<string> {
    return this.#inLine(async () =>
      JSON.stringify(await this.#connection.send({ method: "GET", path: this.#path("/export") })),
    );
  }

  /** The size of each file, by its path. */
  async files(): Promise<Record<string, number>> {
    return (
      await this.#connection.send<{ files: Record<string, number> }>({
        method: "GET",
        path: this.#path("/files"),
      })
    ).files;
  }

  readFile(path: string): Promise<Uint8Array> {
    return this.#connection.send({ method: "GET", path: this.#filePath(path), wantsBytes: true });
  }

  async writeFile(path: string, content: string | Uint8Array): Promise<void> {
    const body = typeof content === "string" ? new TextEncoder().encode(content) : content;
    await this.#inLine(() => this.#connection.send({ method: "PUT", path: this.#filePath(path), body }));
  }

  async deleteFile(path: string): Promise<void> {
    await this.#inLine(() => this.#connection.send({ method: "DELETE", path: this.#filePath(path) }));
  }

  #filePath(path: string): string {
    return this.#path(`/files/${encodeURIComponent(path)}`);
  }

  /** Deletes it, and cancels a turn that is running. */
  close(): Promise<void> {
    return this.#connection.delete(this.#path());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export interface LoadOptions {
  /** The functions for the tools that the saved state declares. A tool that is left out pauses the run. */
  tools?: Tools;
  /** If the state comes out otherwise under the service's image, go on with a `warning`. */
  allowDivergence?: boolean;
  signal?: AbortSignal;
}
