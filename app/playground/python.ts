/** Writes a call's arguments, which come as tagged JSON, as Python would. */
import type { Call } from "./service";

/** JSON.parse puts keys that look like indexes first. In compact JSON, this pattern finds only keys. */
const INDEX_KEY = /([{,]")(\d+":)/g;
const KEY_MARK = "\uffff";

class Numeral {
  constructor(readonly text: string) {}
}

/** Parses it so that dicts keep their order, and numbers their digits. */
function parseExactly(text: string): unknown {
  return JSON.parse(
    text.replace(INDEX_KEY, `$1${KEY_MARK}$2`),
    (_, value: unknown, context?: { source?: string }) =>
      typeof value === "number" ? new Numeral(context?.source ?? String(value)) : value,
  );
}

const ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\", "'": "\\'" };

function quote(text: string, unprintable = /[\p{Cc}\\']/gu): string {
  return `'${text.replace(unprintable, (it) => ESCAPES[it] ?? `\\x${it.charCodeAt(0).toString(16).padStart(2, "0")}`)}'`;
}

function items(values: unknown): string {
  return (values as unknown[]).slice(0, 100).map(literal).join(", ");
}

function dict(pairs: unknown[][]): string {
  return `{${pairs
    .slice(0, 100)
    .map((pair) => pair.map(literal).join(": "))
    .join(", ")}}`;
}

function bytes(base64: unknown): string {
  return `b${quote(atob(base64 as string), /[^ -~]|[\\']/g)}`;
}

function moment(type: string, content: unknown): string {
  return `${type}.fromisoformat(${literal(typeof content === "string" ? content : (content as { iso: string }).iso)})`;
}

const TAGS: Record<string, (content: unknown) => string> = {
  "$py:set": (content) => (items(content) ? `{${items(content)}}` : "set()"),
  "$py:frozenset": (content) => `frozenset({${items(content)}})`,
  "$py:dict": (content) => dict(content as unknown[][]),
  "$py:bytes": bytes,
  "$py:bytearray": (content) => `bytearray(${bytes(content)})`,
  "$py:str": (content) => `${bytes(content)}.decode(errors='surrogatepass')`,
  "$py:int": (content) => (content as string).replace(/0x.{1,4000}$/, (digits) => BigInt(digits).toString()),
  "$py:float": (content) => `float(${literal(content)})`,
  "$py:decimal": (content) => `Decimal(${literal(content)})`,
  "$py:date": (content) => moment("date", content),
  "$py:time": (content) => moment("time", content),
  "$py:datetime": (content) => moment("datetime", content),
  "$py:timedelta": (content) => `timedelta(${items(content)})`,
};

function literal(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "string") return quote(value.slice(0, 1000));
  if (value instanceof Numeral) return value.text;
  if (Array.isArray(value)) return `[${items(value)}]`;
  const members = Object.entries(value as Record<string, unknown>);
  const [tag, content] = (members.length === 1 && members[0]) || [""];
  const write = tag.startsWith("$py:") ? TAGS[tag] : undefined;
  return write ? write(content) : dict(members.map(([key, member]) => [key.replace(KEY_MARK, ""), member]));
}

function callText({ name, args, kwargs }: Call): string {
  const named = Object.entries(kwargs ?? {}).map(
    ([key, value]) => `${key.replace(KEY_MARK, "")}=${literal(value)}`,
  );
  return `${name}(${args ? [...args.slice(0, 100).map(literal), ...named].join(", ") : "…"})`;
}

/** The text of each of the calls in the JSON of a result. Parsing exactly is slow, so a huge one gives none. */
export function callTexts(result: string): string[] {
  return result.length < 5e6 ? (parseExactly(result) as { calls: Call[] }).calls.map(callText) : [];
}
