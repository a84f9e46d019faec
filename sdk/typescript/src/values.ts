/** JavaScript's values as the tagged JSON of docs/values.md, and back. */

const PREFIX = "$py:";
const MOST_LEVELS = 1000;

/** A `Uint8Array` that is not over shared memory, in any version of TypeScript. */
export type Bytes = ReturnType<typeof Uint8Array.of>;

/** A Python value that JavaScript lacks, in its JSON form: `new Tagged("decimal", "1.10")`. */
export class Tagged {
  constructor(
    readonly tag: string,
    readonly content: unknown,
  ) {}
}

/** A `Date` has no zone and no microseconds, so each that was decoded remembers what it came from. */
const origins = new WeakMap<Date, { time: number; exact: Tagged }>();

/** The `date` or `datetime` that a `Date` stands for. One that a program gave has all its detail, until it is changed. */
export function exactDate(date: Date): Tagged {
  const origin = origins.get(date);
  if (origin?.time === date.getTime()) return origin.exact;
  const year = date.getUTCFullYear();
  if (!(year >= 1 && year <= 9999)) throw new TypeError(" is a Date outside the years 1 to 9999");
  return new Tagged("datetime", date.toISOString().replace("Z", "+00:00"));
}

export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192)
    text += String.fromCharCode.apply(null, bytes.subarray(at, at + 8192) as unknown as number[]);
  return btoa(text);
}

function fromBase64(base64: string): Uint8Array {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

// ---- Encoding. An error's message starts with the way down to the value, which each level adds to ----

const tag = (name: string, json: string): string => `{"${PREFIX}${name}":${json}}`;

function encodeNumber(value: number): string {
  if (!Number.isFinite(value))
    return tag("float", Number.isNaN(value) ? '"nan"' : value > 0 ? '"inf"' : '"-inf"');
  if (Object.is(value, -0)) return "-0.0";
  return Number.isSafeInteger(value) ? String(value) : value.toExponential();
}

function encodeBigInt(value: bigint): string {
  const digits = (value < 0n ? -value : value).toString(16);
  return digits.length <= 512 ? String(value) : tag("int", `"${value < 0n ? "-" : ""}0x${digits}"`);
}

function encodeString(text: string): string {
  if (text.isWellFormed()) return JSON.stringify(text);
  const bytes = text.split(/(\p{Surrogate})/u).flatMap((part, place) => {
    const unit = part.charCodeAt(0);
    return place % 2
      ? [0xed, 0x80 | ((unit >> 6) & 63), 0x80 | (unit & 63)]
      : [...new TextEncoder().encode(part)];
  });
  return tag("str", `"${toBase64(Uint8Array.from(bytes))}"`);
}

function encodePart(place: unknown, value: unknown, depth: number, isKey: boolean): string {
  try {
    return encodeAt(value, depth + 1, isKey);
  } catch (error) {
    if (error instanceof TypeError)
      error.message = `[${typeof place === "string" ? JSON.stringify(place) : String(place)}]${error.message}`;
    throw error;
  }
}

function encodeItems(items: Iterable<unknown>, depth: number, isKey: boolean): string {
  return `[${Array.from(items, (item, place) => encodePart(place, item, depth, isKey)).join()}]`;
}

function encodeEntries(entries: [unknown, unknown][], depth: number): string {
  const isPlain = ([key]: [unknown, unknown]): boolean =>
    typeof key === "string" && key.isWellFormed() && !(entries.length === 1 && key.startsWith(PREFIX));
  const separator = entries.every(isPlain) ? ":" : ",";
  const pairs = entries.map(
    ([key, value]) => encodePart("key", key, depth, true) + separator + encodePart(key, value, depth, false),
  );
  return separator === ":" ? `{${pairs.join()}}` : tag("dict", `[[${pairs.join("],[")}]]`);
}

/** Python can hash only tuples and frozen sets, so within a key or a set's member, arrays and sets are those. */
function encodeObject(value: object, depth: number, isKey: boolean): string {
  if (value instanceof Date) return encodeObject(exactDate(value), depth, isKey);
  if (value instanceof Tagged)
    return `{${JSON.stringify(PREFIX + value.tag)}:${encodeAt(value.content, depth + 1, isKey)}}`;
  if (value instanceof ArrayBuffer) return encodeObject(new Uint8Array(value), depth, isKey);
  if (value instanceof Uint8Array) return tag("bytes", `"${toBase64(value)}"`);
  if (value instanceof Set) return tag(isKey ? "frozenset" : "set", encodeItems(value, depth, true));
  if (Array.isArray(value) || (ArrayBuffer.isView(value) && Symbol.iterator in value)) {
    const items = encodeItems(value as Iterable<unknown>, depth, isKey);
    return isKey ? tag("tuple", items) : items;
  }
  if ("toJSON" in value && typeof value.toJSON === "function")
    return encodeAt((value as { toJSON(): unknown }).toJSON(), depth + 1, isKey);
  if (isKey) throw new TypeError(" is an object, which cannot be a key or a set's member in Python");
  if (value instanceof Map) return encodeEntries([...value], depth);
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind !== "Object") throw refusal(kind);
  return encodeEntries(
    Object.entries(value).filter(([, member]) => member !== undefined),
    depth,
  );
}

const refusal = (kind: string): TypeError =>
  new TypeError(` is of type ${kind}, which cannot cross the sandbox; convert it to plain data first`);

function encodeAt(value: unknown, depth: number, isKey: boolean): string {
  if (depth > MOST_LEVELS) throw new RangeError(`a value has a cycle, or more than ${MOST_LEVELS} levels`);
  switch (typeof value) {
    case "undefined":
      return "null";
    case "boolean":
      return String(value);
    case "number":
      return encodeNumber(value);
    case "bigint":
      return encodeBigInt(value);
    case "string":
      return encodeString(value);
    case "object":
      return value === null ? "null" : encodeObject(value, depth, isKey);
    default:
      throw refusal(typeof value);
  }
}

/** The JSON of a value. An error calls it `name`. */
export function encode(value: unknown, name = "the value"): string {
  try {
    return encodeAt(value, 0, false);
  } catch (error) {
    if (error instanceof TypeError) error.message = name + error.message;
    throw error;
  }
}

// ---- Decoding ----

/** `JSON.parse`, but an integer that a number cannot hold is left with a tag. */
export function parse(text: string): unknown {
  if (!/[[,:\s-]\d{16}|^\d{16}/.test(text)) return JSON.parse(text);
  let isInString = false;
  return JSON.parse(
    text.replace(/\\.|"|-?\d[\d.eE+-]{15,}/g, (token) => {
      if (token === '"') isInString = !isInString;
      const isLarge = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
      return isLarge ? tag("int", `"${token}"`) : token;
    }),
  );
}

function decodeInteger(digits: string): number | bigint {
  const value = digits.startsWith("-") ? -BigInt(digits.slice(1)) : BigInt(digits);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function decodeString(base64: string): string {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const parts = atob(base64).split(/\xed([\xa0-\xbf][\x80-\xbf])/);
  const decodePiece = (part: string, place: number): string =>
    place % 2
      ? String.fromCharCode(0xd000 | ((part.charCodeAt(0) & 63) << 6) | (part.charCodeAt(1) & 63))
      : decoder.decode(Uint8Array.from(part, (each) => each.charCodeAt(0)));
  return parts.map(decodePiece).join("");
}

/** Without an offset it is read as UTC. An offset may have seconds, which `Date` cannot read. */
function decodeDate(exact: Tagged): Date {
  const iso = (exact.content as { iso?: string }).iso ?? (exact.content as string);
  const [, day, clock = "T00:00", sign, offset = "0"] =
    /^([\d-]{10})(T[\d:.]+)?(?:([+-])([\d:.]+))?$/.exec(iso) ?? [];
  const ahead = offset.split(":").reduce((sum, part, place) => sum + Number(part) * 60 ** (2 - place), 0);
  const date = new Date(Date.parse(`${day}${clock.slice(0, 13)}Z`) - (sign === "-" ? -ahead : ahead) * 1000);
  if (Number.isNaN(date.getTime())) throw new TypeError(`a ${exact.tag} is not well formed`);
  origins.set(date, { time: date.getTime(), exact });
  return date;
}

/** Milliseconds by which filling sets and maps has been slower than it should be, for this value. */
let overtime = 0;

/** A program can choose keys that collide in the engine's hash table. Once that has cost too much, it gives up. */
export function fill<Item>(items: Item[], add: (item: Item) => unknown): boolean {
  const [STEP, ALLOWED, LONGEST, MOST] = [64, 0.3, 20, 250];
  for (let at = 0; at < items.length; at += STEP) {
    const began = at && performance.now();
    items.slice(at, at + STEP).forEach(add);
    if (at) overtime = Math.max(overtime + Math.min(performance.now() - began, LONGEST) - ALLOWED, 0);
    if (at && overtime > MOST) return false;
  }
  return true;
}

function decodeTagged(name: string, content: unknown): unknown {
  switch (name) {
    case "tuple":
      return decodePart(content);
    case "set":
    case "frozenset": {
      const [members, set] = [decodePart(content) as unknown[], new Set()];
      return fill(members, (member) => set.add(member)) ? set : new Tagged(name, members);
    }
    case "dict": {
      const [pairs, map] = [decodePart(content) as [unknown, unknown][], new Map()];
      if (pairs.every(([key]) => typeof key === "string")) return Object.fromEntries(pairs);
      return fill(pairs, ([key, value]) => map.set(key, value)) ? map : new Tagged(name, pairs);
    }
    case "bytes":
    case "bytearray":
      return fromBase64(content as string);
    case "str":
      return decodeString(content as string);
    case "int":
      return decodeInteger(content as string);
    case "float":
      return Number((content as string).replace("inf", "Infinity"));
    case "date":
    case "datetime":
      return decodeDate(new Tagged(name, content));
    default:
      return new Tagged(name, content);
  }
}

function decodePart(json: unknown): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) {
    for (let place = 0; place < json.length; place++) json[place] = decodePart(json[place]);
    return json;
  }
  const members = json as Record<string, unknown>;
  const keys = Object.keys(members);
  if (keys.length === 1 && keys[0]?.startsWith(PREFIX))
    return decodeTagged(keys[0].slice(PREFIX.length), members[keys[0]]);
  for (const key of keys) members[key] = decodePart(members[key]);
  return members;
}

/** Turns what `parse` gave into the value that it stands for, in place. */
export function decode(json: unknown): unknown {
  overtime = 0;
  return decodePart(json);
}
