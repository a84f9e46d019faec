/** Tools: how they are declared to the service, and how a program's call reaches a function. */
import { type Connection, unlessAborted } from "./connection.js";
import { type JsonSchema, jsonSchemaOf, type Schema, type StandardSchema, validated } from "./schemas.js";

export interface ToolContext {
  /** Aborted once the answer is no longer wanted. */
  signal: AbortSignal;
}

/** It gets the program's arguments, which must be positional. Nothing checks them. */
export type ToolFunction = (...args: never[]) => unknown;

interface ToolOptions {
  description?: string;
  /** It only reads, so its calls may start before the program reaches them. */
  early?: boolean;
  /** The program awaits it. */
  awaitable?: boolean;
  /** Its answer ends the run, as the value. */
  final?: boolean;
  /** The service checks each call against the types in `inputSchema`. */
  validate?: boolean;
}

/** A tool without `execute` pauses the run. */
export interface PlainTool extends ToolOptions {
  inputSchema?: undefined;
  execute?: ToolFunction;
}

export interface SchemaTool<Input = never> extends ToolOptions {
  /** Of an object, whose properties are the tool's parameters. */
  inputSchema: Schema;
  /** It is told to the model, and not checked. */
  outputSchema?: Schema;
  execute?: (input: Input, context: ToolContext) => unknown;
}

export type Tool = ToolFunction | PlainTool | SchemaTool;
export type Tools = Readonly<Record<string, Tool>>;

/** Returns its argument. It gives `execute` the type of its input. */
export function tool<Input>(
  given: SchemaTool<Input> & { inputSchema: StandardSchema<Input> },
): SchemaTool<Input>;
export function tool<Input = Record<string, unknown>>(given: SchemaTool<Input>): SchemaTool<Input>;
export function tool(given: PlainTool): PlainTool;
export function tool(given: SchemaTool | PlainTool): SchemaTool | PlainTool {
  return given;
}

export interface Call {
  id: number;
  name: string;
  args: unknown[];
  kwargs: Record<string, unknown>;
  /** For a pending call of a tool that has an `inputSchema`: what `execute` would have got. */
  input?: unknown;
}

/** @internal */
export interface Described {
  prompt: string;
  stubs: string;
  tools: object[];
  arguments: (Outline | null)[];
}

interface Outline {
  parameters: { name: string; key: string; required: boolean }[];
  open: boolean;
}

interface Entry {
  tool: PlainTool | SchemaTool;
  inputSchema?: JsonSchema;
  outline?: Outline | null;
}

const DESCRIPTIONS_KEPT = 256;
/** By the request. The operator's tools and grants may change, so only runs use these, and never a prompt. */
const descriptions = new WeakMap<Connection, Map<string, Promise<Described>>>();
const MEMBERS = [
  "description",
  "early",
  "awaitable",
  "final",
  "validate",
  "inputSchema",
  "outputSchema",
  "execute",
];

function entryOf(name: string, given: Tool): Entry {
  if (typeof given === "function") return { tool: { execute: given } };
  if (typeof given !== "object" || !given)
    throw new TypeError(`the tool '${name}' must be a function or an object`);
  const other = Object.keys(given).find((key) => !MEMBERS.includes(key));
  if (other)
    throw new TypeError(`the tool '${name}' has '${other}', but may have only ${MEMBERS.join(", ")}`);
  const inputSchema = given.inputSchema && jsonSchemaOf(given.inputSchema, "input");
  if (inputSchema && inputSchema.type !== "object" && !inputSchema.$ref && !inputSchema.properties)
    throw new TypeError(
      `the inputSchema of '${name}' must be z.object(...), or the JSON Schema of an object`,
    );
  return { tool: given, inputSchema };
}

function bind({ name, args, kwargs }: Call, { parameters, open }: Outline): object {
  if (args.length > parameters.length)
    throw new TypeError(`it takes at most ${parameters.length} positional arguments, not ${args.length}`);
  const input = new Map(args.map((value, place) => [parameters[place]?.key, value]));
  for (const [keyword, value] of Object.entries(kwargs)) {
    const key = parameters.find((each) => each.name === keyword || each.key === keyword)?.key;
    if (key === undefined && !open) throw new TypeError(`it has no argument '${keyword}'; see help(${name})`);
    if (input.has(key ?? keyword)) throw new TypeError(`${keyword} is given twice`);
    input.set(key ?? keyword, value);
  }
  const missing = parameters.find((each) => each.required && !input.has(each.key));
  if (missing) throw new TypeError(`${missing.name} is missing`);
  return Object.fromEntries(input) as object;
}

/** @internal */
export class Toolbox {
  readonly #entries = new Map<string, Entry>();
  /** With their schemas. */
  readonly #given: object[] = [];
  /** As a run or a session takes them. */
  declared = this.#given;

  constructor(tools: Tools = {}) {
    if (Array.isArray(tools)) throw new TypeError("tools must be an object, with each tool under its name");
    for (const [name, given] of Object.entries(tools)) {
      const { tool, inputSchema } = entryOf(name, given);
      const { description, early, final, validate, awaitable } = tool;
      const types = tool.inputSchema
        ? {
            input_schema: inputSchema,
            output_schema: tool.outputSchema && jsonSchemaOf(tool.outputSchema, "output"),
          }
        : { signature: tool.execute ? "(*args)" : "(*args, **kwargs)" };
      this.#entries.set(name, { tool, inputSchema });
      this.#given.push({ name, description, early, final, validate, async: awaitable, ...types });
    }
  }

  describe(
    connection: Connection,
    about: { image?: string; session?: boolean; signal?: AbortSignal },
  ): Promise<Described> {
    const body = JSON.stringify({ tools: this.#given, image: about.image, session: about.session });
    return connection.send({ method: "POST", path: "prompt", body, signal: about.signal });
  }

  /** The service turns schemas into signatures. */
  static async open(connection: Connection, tools?: Tools, signal?: AbortSignal): Promise<Toolbox> {
    const box = new Toolbox(tools);
    const entries = [...box.#entries.values()];
    if (!entries.some((entry) => entry.inputSchema)) return box;
    const key = JSON.stringify(box.#given);
    const known = descriptions.get(connection) ?? new Map<string, Promise<Described>>();
    const asking = known.get(key) ?? box.describe(connection, {});
    if (known.size >= DESCRIPTIONS_KEPT) known.clear();
    descriptions.set(connection, known.set(key, asking));
    asking.catch(() => known.delete(key));
    const described = await unlessAborted(asking, signal);
    entries.forEach((entry, place) => (entry.outline = described.arguments[place]));
    box.declared = described.tools;
    return box;
  }

  /** The answer; or undefined, if the tool has no function. */
  async call(call: Call, signal: AbortSignal): Promise<{ value: unknown } | undefined> {
    const { tool, inputSchema, outline } = this.#entries.get(call.name) ?? {};
    let { args } = call;
    if (tool?.inputSchema && inputSchema && outline) {
      try {
        call.input = await validated(bind(call, outline), tool.inputSchema, inputSchema);
      } catch (cause) {
        throw new TypeError(`${call.name}(): ${(cause as Error).message}`, { cause });
      }
      args = [call.input, { signal }];
    } else if (tool?.execute && Object.keys(call.kwargs).length) {
      throw new TypeError(`${call.name}() takes only positional arguments`);
    }
    signal.throwIfAborted();
    return tool?.execute && { value: await (tool.execute as (...all: unknown[]) => unknown)(...args) };
  }
}
