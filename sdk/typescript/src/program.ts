/** A program and its options, as the body of a request. */
import type { WaitOptions } from "./run.js";
import type { Toolbox, Tools } from "./tools.js";
import { encode, toBase64 } from "./values.js";

/** `cpu` and `wall` are seconds, `calls` is a count, and the rest are bytes. None may be above the service's. */
export type Limits = Partial<
  Record<"cpu" | "wall" | "memory" | "output" | "message" | "files" | "calls" | "journal", number>
>;

export interface SessionOptions {
  tools?: Tools;
  limits?: Limits;
  env?: Readonly<Record<string, string>>;
  /** The name of one that the service offers. */
  image?: string;
  signal?: AbortSignal;
}

export interface RunOptions extends SessionOptions, WaitOptions {
  /** Each becomes a global. */
  inputs?: object;
  files?: Readonly<Record<string, string | Uint8Array>>;
  stdin?: string | Uint8Array;
  /** Makes random numbers repeatable. */
  seed?: number;
  /** What the result's value is to be. */
  returns?: "value" | "text" | "brief" | "display" | "nothing";
  /** The program finds 2**63 - 1 in `sys.maxsize`. */
  wideMaxsize?: boolean;
}

const content = (given?: string | Uint8Array): unknown =>
  given instanceof Uint8Array ? { "$py:bytes": toBase64(given) } : given;

/** @internal */
export function programBody(source: string, options: RunOptions, toolbox?: Toolbox): string {
  const { limits, env, image, seed, returns, files = {} } = options;
  const fields = JSON.stringify({
    source,
    tools: toolbox?.declared,
    files: Object.fromEntries(Object.entries(files).map(([path, given]) => [path, content(given)])),
    stdin: content(options.stdin),
    wide_maxsize: options.wideMaxsize,
    ...{ limits, env, image, seed, returns },
  });
  const inputs = Object.entries(options.inputs ?? {}).map(
    ([name, value]) => `${JSON.stringify(name)}:${encode(value, `the input ${name}`)}`,
  );
  return `{"inputs":{${inputs.join()}},${fields.slice(1)}`;
}
