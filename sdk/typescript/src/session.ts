/** A session keeps its variables and files from one turn to the next. */
import { type Connection, IsoletError } from "./connection.js";
import { programBody, type RunOptions } from "./program.js";
import type { Reply } from "./result.js";
import { drive, type Result, resultOf, type Setting } from "./run.js";
import { Toolbox, type Tools } from "./tools.js";
import { Turns } from "./turns.js";
import type { Bytes } from "./values.js";

/** @internal */
export type SessionReply = { session: string } & Partial<Reply>;

export class Session {
  readonly id: string;
  readonly #connection: Connection;
  readonly #turns: Turns<Result>;
  readonly #setting: Setting;

  /** @internal */
  constructor(connection: Connection, toolbox: Toolbox, reply: SessionReply) {
    this.id = reply.session;
    this.#connection = connection;
    this.#turns = new Turns(connection, this.#path());
    this.#setting = { connection, toolbox, turns: this.#turns };
    if (reply.pending?.length) resultOf(this.#setting, reply as Reply);
  }

  /** The result of its turn, while that is paused. It must be resumed or abandoned before the next. */
  get paused(): Result | undefined {
    return this.#turns.paused?.result;
  }

  #path(rest = ""): string {
    return `sessions/${this.id}${rest}`;
  }

  /** Runs a turn. Its own `tools` and `limits` take the place of the session's, for this turn only. */
  run(source: string, options: RunOptions = {}): Promise<Result> {
    return this.#turns.inLine(async () => {
      if (this.paused)
        throw new TypeError("the session's turn is paused; resume or abandon session.paused first");
      const own = options.tools && (await Toolbox.open(this.#connection, options.tools, options.signal));
      const request = { path: this.#path("/run"), body: programBody(source, options, own) };
      return drive({ ...this.#setting, toolbox: own ?? this.#setting.toolbox }, request, options);
    }, options.signal);
  }

  /** What to tell a model that writes its turns, with its own tools or with these. */
  async prompt(tools?: Tools): Promise<string> {
    const { image } = await this.#turns.send<{ image?: string }>({ method: "GET", path: this.#path() });
    const toolbox = tools ? new Toolbox(tools) : this.#setting.toolbox;
    return (await toolbox.describe(this.#connection, { image, session: true })).prompt;
  }

  /** A copy that goes its own way, with the same tools. */
  fork(): Promise<Session> {
    return this.#turns.inLine(async () => {
      const reply = await this.#turns.send<SessionReply>({ method: "POST", path: this.#path("/fork") });
      return new Session(this.#connection, this.#setting.toolbox, reply);
    });
  }

  /** Saves it for `Isolet.load`. */
  dump(): Promise<string> {
    return this.#turns.inLine(async () =>
      JSON.stringify(await this.#turns.send({ method: "GET", path: this.#path("/export") })),
    );
  }

  /** The size of each file, by its path. */
  async files(): Promise<Record<string, number>> {
    return (
      await this.#turns.send<{ files: Record<string, number> }>({
        method: "GET",
        path: this.#path("/files"),
      })
    ).files;
  }

  readFile(path: string): Promise<Bytes> {
    return this.#turns.send({ method: "GET", path: this.#filePath(path), wantsBytes: true });
  }

  async writeFile(path: string, content: string | Uint8Array): Promise<void> {
    const body = typeof content === "string" ? new TextEncoder().encode(content) : content;
    if (!(body instanceof Uint8Array))
      throw new TypeError("a file's content must be a string or a Uint8Array");
    await this.#turns.inLine(() => this.#turns.send({ method: "PUT", path: this.#filePath(path), body }));
  }

  async deleteFile(path: string): Promise<void> {
    await this.#turns.inLine(() => this.#turns.send({ method: "DELETE", path: this.#filePath(path) }));
  }

  #filePath(path: string): string {
    return this.#path(`/files/${encodeURIComponent(path)}`);
  }

  /** Deletes it, and cancels a turn that is running. */
  close(): Promise<void> {
    for (const turn of this.#turns.running)
      turn.abort(new IsoletError("the session has been closed", "closed"));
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
