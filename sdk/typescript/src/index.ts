/// <reference lib="esnext.disposable" preserve="true" />
/** Runs untrusted Python in a fresh isolate of `isolet serve`, with your functions as its tools. */
import { Connection, IsoletError, type Options, type Request } from "./connection.js";
import { programBody, type RunOptions, type SessionOptions } from "./program.js";
import type { Reply } from "./result.js";
import { type Answers, drive, type Result, resultOf, type Setting, type WaitOptions } from "./run.js";
import { type LoadOptions, Session, type SessionReply } from "./session.js";
import { Toolbox, type Tools } from "./tools.js";

export { IsoletError, type Options } from "./connection.js";
export type { Limits, RunOptions, SessionOptions } from "./program.js";
export { type Display, type FinishedCall, report, type RunError, type Stats } from "./result.js";
export type { Answers, Result, WaitOptions } from "./run.js";
export type { JsonSchema, Schema } from "./schemas.js";
export type { LoadOptions, Session } from "./session.js";
export { type Call, type Tool, tool, type ToolContext, type Tools } from "./tools.js";
export { exactDate, Tagged } from "./values.js";

export interface PromptOptions {
  image?: string;
  /** Say that variables and files last. */
  session?: boolean;
  signal?: AbortSignal;
}

export class Isolet {
  readonly #connection: Connection;

  constructor(options: Options = {}) {
    this.#connection = new Connection(options);
  }

  async #setting({ tools, signal }: { tools?: Tools; signal?: AbortSignal }): Promise<Setting> {
    const connection = this.#connection;
    return { connection, toolbox: await Toolbox.open(connection, tools, signal) };
  }

  #import<Given>(path: string, saved: string, { allowDivergence, signal }: LoadOptions): Promise<Given> {
    if (!/^\s*\{/.test(saved)) throw new TypeError("this is not what dump gives");
    const body = JSON.stringify({ ...(JSON.parse(saved) as object), allow_divergence: allowDivergence });
    return this.#connection.send({ method: "POST", path, body, signal });
  }

  /** Runs a program in a fresh isolate. It resolves even if the program fails. */
  async run(source: string, options: RunOptions = {}): Promise<Result> {
    const setting = await this.#setting(options);
    return drive(setting, { path: "run", body: programBody(source, options, setting.toolbox) }, options);
  }

  /** Goes on with a copy of the run that `Result.dump` saved. */
  async resume(saved: string, answers: Answers, options: LoadOptions & WaitOptions = {}): Promise<Result> {
    const setting = await this.#setting(options);
    const reply = await this.#import<Reply>("runs/import", saved, options);
    const copy = resultOf(setting, reply);
    try {
      return Object.assign(await copy.resume(answers, options), reply.warning && { warning: reply.warning });
    } catch (error) {
      await copy.abandon().catch(() => undefined);
      throw error;
    }
  }

  async session(options: SessionOptions = {}): Promise<Session> {
    const { toolbox } = await this.#setting(options);
    const { limits, env, image, signal } = options;
    const body = JSON.stringify({ tools: toolbox.declared, limits, env, image });
    return new Session(
      this.#connection,
      toolbox,
      await this.#connection.send({ method: "POST", path: "sessions", body, signal }),
    );
  }

  /** A copy of the session that `Session.dump` saved. */
  async load(saved: string, options: LoadOptions = {}): Promise<Session> {
    const { toolbox } = await this.#setting(options);
    return new Session(this.#connection, toolbox, await this.#import("sessions/import", saved, options));
  }

  /** The run's whole result, unless another client has ended it meanwhile. The service may have given the latest one up. */
  async #waiting(run: string, signal?: AbortSignal): Promise<Reply | undefined> {
    const ask = (request: Request): Promise<Reply | undefined> =>
      this.#connection.send<Reply>({ ...request, signal }).catch((error: unknown) => {
        if (error instanceof IsoletError && ["conflict", "not_found"].includes(error.code)) return undefined;
        throw error;
      });
    const latest = await ask({ method: "GET", path: `runs/${run}` });
    if (latest && !latest.abridged) return latest;
    return ask({ method: "POST", path: `runs/${run}/answers`, body: '{"answers":[]}', isMinimal: true });
  }

  /** The session that the service has under this id. */
  async attach(id: string, options: Pick<LoadOptions, "tools" | "signal"> = {}): Promise<Session> {
    const { toolbox, connection } = await this.#setting(options);
    if (!/^\w+$/.test(id)) throw new TypeError("this is not the id of a session");
    const { run } = await connection.send<SessionReply>({
      method: "GET",
      path: `sessions/${id}`,
      signal: options.signal,
    });
    const waiting = run ? await this.#waiting(run, options.signal) : undefined;
    return new Session(connection, toolbox, { ...waiting, session: id });
  }

  /** What to tell a model that writes programs: the sandbox, its packages, and the stubs of these tools. */
  async prompt(tools?: Tools, options: PromptOptions = {}): Promise<string> {
    return (await new Toolbox(tools).describe(this.#connection, options)).prompt;
  }

  /** The tools as typed Python. */
  async stubs(tools: Tools): Promise<string> {
    return (await new Toolbox(tools).describe(this.#connection, {})).stubs;
  }

  /** Cancels its runs, and stops a private service. That also happens when this process ends. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
