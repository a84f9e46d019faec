/** A tool's schemas. Zod's are read through Standard Schema, so the SDK depends on no library. */

import { fill } from "./values.js";

export type JsonSchema = { readonly [keyword: string]: unknown };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Outcome<Value> =
  { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly Issue[] };
type Side = "input" | "output";

/** A schema of Zod 4.2 or later, or of another library that follows Standard Schema and Standard JSON Schema. */
export interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Outcome<Value> | Promise<Outcome<Value>>;
    readonly jsonSchema: Record<
      Side,
      (options: { target: string; libraryOptions?: JsonSchema }) => JsonSchema
    >;
  };
}

export type Schema<Value = unknown> = StandardSchema<Value> | JsonSchema;

const isStandard = (schema: Schema): schema is StandardSchema => "~standard" in schema;

interface ZodParts {
  def: { type: string; keyType: Schema; valueType: Schema };
  bag: { Class?: unknown };
}

/** The types of Zod that JSON Schema lacks, as the service reads them. */
function extraType({ def, bag }: ZodParts, side: Side): JsonSchema | undefined {
  if (def.type === "bigint") return { type: "integer", format: "bigint" };
  if (def.type === "date") return { "x-python": "datetime" };
  if (def.type === "set") return { "x-python": "set", items: jsonSchemaOf(def.valueType, side) };
  if (bag.Class === Uint8Array) return { "x-python": "bytes" };
  if (def.type !== "map") return undefined;
  const [propertyNames, additionalProperties] = [def.keyType, def.valueType].map((each) =>
    jsonSchemaOf(each, side),
  );
  return { "x-python": "dict", propertyNames, additionalProperties };
}

/** Those that are being converted, since a set or a map may hold the type that holds it. */
const open = new Set<Schema>();

export function jsonSchemaOf(schema: Schema, side: Side): JsonSchema {
  if (!isStandard(schema)) return schema;
  const convert = (schema["~standard"] as Partial<StandardSchema["~standard"]>).jsonSchema?.[side];
  if (!convert)
    throw new TypeError(
      "this schema cannot give its JSON Schema; use Zod 4.2 or later but not zod/mini, or JSON Schema",
    );
  if (open.has(schema)) return {};
  const override = (node: { zodSchema: { _zod: ZodParts }; jsonSchema: object }): void =>
    void Object.assign(node.jsonSchema, extraType(node.zodSchema._zod, side));
  open.add(schema);
  try {
    return convert({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any", override } });
  } finally {
    open.delete(schema);
  }
}

interface Shape {
  $ref?: string;
  $defs?: Record<string, Shape>;
  anyOf?: Shape[];
  type?: string | string[];
  required?: string[];
  format?: string;
  "x-python"?: string;
  items?: Shape;
  prefixItems?: Shape[];
  properties?: Record<string, Shape>;
  propertyNames?: Shape;
  additionalProperties?: Shape;
}

const takesNull = ({ type, anyOf }: Shape): boolean =>
  anyOf ? anyOf.some(takesNull) : !type || type.includes("null");

function filled<Item, Table>(table: Table, items: Item[], add: (table: Table, item: Item) => unknown): Table {
  if (!fill(items, (item) => add(table, item))) throw new TypeError("it has too many keys that collide");
  return table;
}

/** Python has one type for `number` and `bigint`, one for objects and maps, and no `undefined`. The schema says which is meant. */
function adapt(value: unknown, shape: Shape | undefined, root: Shape): unknown {
  if (shape?.$ref) shape = shape.$ref === "#" ? root : root.$defs?.[shape.$ref.slice("#/$defs/".length)];
  const [only, other] = shape?.anyOf?.filter((each) => each.type !== "null") ?? [];
  if (only && !other) return adapt(value, only, root);
  if (!shape || value === null) return value;
  const { items, prefixItems, properties, required = [], propertyNames, additionalProperties } = shape;
  if (shape.format === "bigint") return Number.isSafeInteger(value) ? BigInt(value as number) : value;
  if (typeof value === "bigint" && shape.type?.includes("number")) return Number(value);
  if (Array.isArray(value))
    return value.map((item, place) => adapt(item, prefixItems?.[place] ?? items, root));
  if (value instanceof Set)
    return filled(new Set(), [...value], (set, item) => set.add(adapt(item, items, root)));
  if (!(value instanceof Map) && Object.getPrototypeOf(value) !== Object.prototype) return value;
  const entries = (value instanceof Map ? [...value] : Object.entries(value as object)).flatMap(
    ([key, member]) => {
      const property = properties?.[key as string];
      if (member === null && property && !required.includes(key as string) && !takesNull(property)) return [];
      return [
        [adapt(key, propertyNames, root), adapt(member, property ?? additionalProperties, root)] as const,
      ];
    },
  );
  const isMap = value instanceof Map || shape["x-python"] === "dict";
  return isMap ? filled(new Map(), entries, (map, entry) => map.set(...entry)) : Object.fromEntries(entries);
}

/** What a tool gets for `input`. `json` is the schema's own. Plain JSON Schema is not checked here. */
export async function validated(input: object, schema: Schema, json: JsonSchema): Promise<unknown> {
  if (!isStandard(schema)) return input;
  const outcome = await schema["~standard"].validate(adapt(input, json, json));
  if (!outcome.issues) return outcome.value;
  const faults = outcome.issues.slice(0, 10).map(({ path = [], message }) => {
    const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
    return place ? `${place}: ${message}` : message;
  });
  throw new TypeError(faults.join("; "));
}
