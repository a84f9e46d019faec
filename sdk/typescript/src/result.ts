/** What a run gives. A run that calls tools takes several requests, whose replies add up to one result. */
import type { Call } from "./tools.js";
import { type Bytes, decode, encode } from "./values.js";

export interface RunError {
  kind: "exception" | "cpu" | "wall" | "memory" | "cancelled" | "crash";
  type: string;
  message: string;
  traceback: string;
}

export interface FinishedCall extends Pick<Call, "id" | "name"> {
  /** These two are null past 64 KiB for the call, or 4 MiB for the run. */
  args: unknown[] | null;
  kwargs: Record<string, unknown> | null;
  state: "open" | "answered" | "failed" | "cancelled";
  early: boolean;
  wasted: boolean;
  start: number;
  end: number;
}

export interface Stats {
  cpu: number;
  wall: number;
  memory: number;
  calls: number;
  earlyStarted: number;
  earlyClaimed: number;
  earlyWasted: number;
}

/** One thing in several forms, by media type. Its HTML and SVG come from the program, and can hold scripts. */
export interface Display {
  "text/plain"?: string;
  "text/html"?: string;
  "image/svg+xml"?: string;
  "image/png"?: Bytes;
  "image/jpeg"?: Bytes;
  [mediaType: string]: unknown;
}

export interface Outcome {
  ok: boolean;
  value: unknown;
  /** The value is a text that stands for it. */
  valueIsRepr: boolean;
  stdout: string;
  stderr: string;
  /** Some output or a display was dropped. */
  truncated: boolean;
  error: RunError | null;
  exitCode: number;
  /** Those that were made or changed. */
  files: Record<string, Bytes>;
  deleted: string[];
  displays: Display[];
  /** This turn left its session as it was. */
  rolledBack: boolean;
  calls: FinishedCall[];
  /** The calls that the run has paused for. */
  pending: Call[];
  stats: Stats;
  /** What went otherwise when saved state was replayed under another image. */
  warning?: string;
}

/** @internal */
export interface Reply extends Pick<Outcome, "ok" | "value" | "stdout" | "stderr" | "truncated" | "error"> {
  run?: string;
  warning?: string;
  abridged?: boolean;
  value_is_repr: boolean;
  exit_code: number;
  rolled_back: boolean;
  files: Record<string, unknown>;
  deleted: string[];
  displays: unknown[];
  calls: FinishedCall[];
  pending: Call[];
  stats: Record<"cpu" | "wall" | "memory" | "calls" | `early_${"started" | "claimed" | "wasted"}`, number>;
}

/** @internal */
export function decodeCall<Kind extends Call | FinishedCall>(call: Kind): Kind {
  return { ...call, args: decode(call.args), kwargs: decode(call.kwargs) };
}

const contentOf = (json: unknown): Bytes =>
  typeof json === "string" ? new TextEncoder().encode(json) : (decode(json) as Bytes);

/** @internal */
export class Tally {
  readonly #sum = { stdout: "", stderr: "", truncated: false, displays: [] as Display[] };
  readonly #calls = new Map<number, FinishedCall>();
  #warning?: string;
  /** For the calls' arguments, as JSON. */
  #room = 4 << 20;
  #pending = new Map<number, Call>();
  /** The id of the last pending call. */
  seen = 0;

  /** Gives its pending calls the arguments that only an earlier reply had. */
  add(reply: Reply): void {
    reply.pending = reply.pending.map((call) => this.#pending.get(call.id) ?? call);
    this.#pending = new Map(reply.pending.map((call) => [call.id, call]));
    this.seen = reply.pending.at(-1)?.id ?? 0;
    this.#sum.stdout += reply.stdout;
    this.#sum.stderr += reply.stderr;
    this.#sum.truncated ||= reply.truncated;
    for (const display of reply.displays) this.#sum.displays.push(decode(display) as Display);
    for (const call of reply.calls) {
      const { args, kwargs } = this.#calls.get(call.id) ?? this.#kept(call);
      this.#calls.set(call.id, { ...call, args, kwargs });
    }
    this.#warning ??= reply.warning;
  }

  #kept(call: FinishedCall): Pick<FinishedCall, "args" | "kwargs"> {
    if (this.#room > 0) this.#room -= JSON.stringify([call.args, call.kwargs]).length;
    return this.#room > 0 ? call : { args: null, kwargs: null };
  }

  outcome(last: Reply, pending: Call[]): Outcome {
    const { cpu, wall, memory, calls, early_started, early_claimed, early_wasted } = last.stats;
    return {
      ok: last.ok,
      value: decode(last.value),
      valueIsRepr: last.value_is_repr,
      error: last.error,
      ...this.#sum,
      exitCode: last.exit_code,
      files: Object.fromEntries(Object.entries(last.files).map(([path, json]) => [path, contentOf(json)])),
      deleted: last.deleted,
      rolledBack: last.rolled_back,
      calls: [...this.#calls.values()].map(decodeCall),
      pending,
      stats: {
        cpu,
        wall,
        memory,
        calls,
        earlyStarted: early_started,
        earlyClaimed: early_claimed,
        earlyWasted: early_wasted,
      },
      ...(this.#warning && { warning: this.#warning }),
    };
  }
}

const LONGEST_PART = 20_000;

function shorten(text: string): string {
  const [half, left] = [LONGEST_PART / 2, text.length - LONGEST_PART];
  const kept =
    left > 0 ? `${text.slice(0, half)}\n[... ${left} characters left out ...]\n${text.slice(-half)}` : text;
  return kept.toWellFormed();
}

const lines = (...parts: (string | false | undefined)[]): string =>
  parts.reduce<string>(
    (text, part) => (part ? text + (!text || text.endsWith("\n") ? "" : "\n") + part : text),
    "",
  );

function ending({ ok, value, error, rolledBack, pending }: Outcome): string {
  if (ok) return value === null ? "" : typeof value === "string" ? value : encode(value);
  if (!error)
    return `The program called ${[...new Set(pending.map((call) => call.name))].join(", ")}, which cannot be answered here.`;
  return lines(
    error.traceback || `${error.type}: ${error.message}`,
    rolledBack &&
      "Variables and files are back as they were before this code ran, but its tool calls were made.",
  );
}

/** What to tell a model of a run: what it printed and displayed, then its value or its error, cut to length. */
export function report(result: Outcome): string {
  const shown = result.displays.map((display) => display["text/plain"]).join("\n");
  const printed = lines(
    result.stdout,
    result.stderr,
    shown,
    result.truncated && "[Output past the limit was dropped.]",
  );
  return (
    lines(shorten(printed), shorten(ending(result))) || "The program finished with no output and no value."
  );
}
