/** Takes one turn to its end, answering the page's tools on the way. */
import { sleep } from "./dom";
import { callTexts } from "./python";
import { type CallRecord, readEvents, type Result, send, type Stream } from "./service";
import { answer, demoTools } from "./tools";

export interface Program {
  source: string;
  /** A JSON object, or nothing. It is sent as it was typed, so that its keys keep their order and its numbers their digits. */
  inputs: string;
}

/** Its times are milliseconds since the turn began. */
export interface TimedCall extends CallRecord {
  text: string;
}

export interface Listener {
  output(stream: Stream, text: string): void;
  /** For each result, also those that only ask for answers. */
  result(result: Result): void;
}

/** The user stopped it, and no result tells of that. */
export class Stopped extends Error {
  constructor(readonly isRolledBack: boolean) {
    super("Stopped.");
  }
}

export class Turn {
  readonly calls = new Map<number, TimedCall>();
  /** Whether the service has taken the program. */
  hasBegun = false;
  took = 0;
  private readonly id = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  private readonly connection = new AbortController();
  private isStopping = false;
  private isAtWork = false;
  private began = 0;
  /** How far the service's clock for the turn is behind ours, since it stands still while this page answers. */
  private lag = 0;

  constructor(
    private readonly listener?: Listener,
    private readonly options: { seed?: number; early?: boolean } = {},
  ) {}

  async run(session: string, { source, inputs }: Program): Promise<Result> {
    const { seed, early = true } = this.options;
    const tools = demoTools().map((tool) => ({ ...tool, early: early && tool.early, validate: true }));
    const members = JSON.stringify({ source, tools, seed, returns: "display" }).slice(1, -1);
    if (this.isStopping) throw new Stopped(true);
    this.began = performance.now();
    let result = await this.post(`${session}/run`, `{${members},"inputs":${inputs.trim() || "{}"}}`);
    while (result.run) {
      const answers = await Promise.all(result.pending.map(answer));
      await this.giveUpIfStopping(result.run);
      this.lag = this.now() - result.stats.wall * 1000;
      result = await this.post(`v1/runs/${result.run}/answers`, JSON.stringify({ answers }));
    }
    return result;
  }

  /** Asks the service to cancel it, so that the result says what became of it. Failing that, it hangs up. */
  async stop(): Promise<void> {
    this.isStopping = true;
    for (let tries = 0; tries < 10 && this.isAtWork; tries++) {
      void send("DELETE", `v1/requests/${this.id}`).catch(() => undefined);
      await sleep(300);
    }
    if (this.isAtWork) this.connection.abort(new Stopped(false));
  }

  private now(): number {
    return performance.now() - this.began;
  }

  private async giveUpIfStopping(run: string): Promise<void> {
    if (!this.isStopping) return;
    await send("DELETE", `v1/runs/${run}`);
    throw new Stopped(true);
  }

  private async post(path: string, body: string): Promise<Result> {
    const headers = { Accept: "text/event-stream", "X-Request-Id": this.id };
    this.isAtWork = true;
    try {
      const response = await send("POST", path, { body, signal: this.connection.signal }, headers);
      this.hasBegun = true;
      const text = await readEvents(response, (...piece) => this.listener?.output(...piece));
      const result = JSON.parse(text) as Result;
      this.noteCalls(result.calls, result.calls.length ? callTexts(text) : []);
      this.listener?.result(result);
      return result;
    } finally {
      this.isAtWork = false;
      this.took = this.now();
    }
  }

  private noteCalls(calls: CallRecord[], texts: string[]): void {
    calls.forEach((call, index) => {
      const earlier = this.calls.get(call.id);
      const start = earlier?.start ?? call.start * 1000 + this.lag;
      const hasEnded = earlier && earlier.state !== "open";
      const end = hasEnded ? earlier.end : call.state === "open" ? start : call.end * 1000 + this.lag;
      this.calls.set(call.id, {
        ...call,
        start,
        end,
        text: earlier?.text ?? texts[index] ?? `${call.name}(…)`,
      });
    });
  }
}
