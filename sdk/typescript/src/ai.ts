/** A tool for Vercel's AI SDK, with which a model runs Python that calls your other tools. */
import { jsonSchema, type Tool as AiTool } from "ai";
import { type Isolet, report, type RunOptions, type Session } from "./index.js";
import type { Outcome } from "./result.js";
import { toBase64 } from "./values.js";

export interface PythonOutput {
  ok: boolean;
  /** What the program printed and displayed, and then its value or its traceback. */
  text: string;
  /** Those that it displayed, in Base64, as far as a model's API takes them. */
  images: { mediaType: string; data: string }[];
}

export interface PythonToolOptions extends Omit<RunOptions, "signal"> {
  /** Each program is a turn of this session. Its tools are used, unless you give others. */
  session?: Session;
}

const [MOST_IMAGES, LARGEST_IMAGE] = [4, 1 << 20];
const MAGIC = { "image/png": [0x89, 0x50, 0x4e, 0x47], "image/jpeg": [0xff, 0xd8, 0xff] };

function imagesOf({ displays }: Outcome): PythonOutput["images"] {
  const found = displays.flatMap((display) =>
    Object.entries(MAGIC).flatMap(([mediaType, magic]) => {
      const bytes = display[mediaType];
      const isSound = bytes instanceof Uint8Array && magic.every((byte, place) => bytes[place] === byte);
      return isSound && bytes.length <= LARGEST_IMAGE ? [{ mediaType, bytes }] : [];
    }),
  );
  return found.slice(0, MOST_IMAGES).map(({ mediaType, bytes }) => ({ mediaType, data: toBase64(bytes) }));
}

function codeOf(
  input: unknown,
): { success: true; value: { code: string } } | { success: false; error: Error } {
  const code = (input as { code?: unknown } | null)?.code;
  return typeof code === "string"
    ? { success: true, value: { code } }
    : { success: false, error: new TypeError("code must be a string") };
}

export async function pythonTool(
  isolet: Isolet,
  options: PythonToolOptions = {},
): Promise<AiTool<{ code: string }, PythonOutput>> {
  const { session, inputs = {}, files = {}, ...given } = options;
  const setUp = await session?.run("", { inputs, files });
  if (setUp?.error) throw new TypeError(`the inputs and files were not taken: ${setUp.error.message}`);
  const listed = (sentence: string, names: string[]): string =>
    names.length ? `\n\n${sentence}: ${names.join(", ")}.` : "";
  const description = session
    ? await session.prompt(given.tools)
    : await isolet.prompt(given.tools, { image: given.image });
  return {
    description:
      description +
      listed("These variables are defined", Object.keys(inputs)) +
      listed("These files are there", Object.keys(files)),
    inputSchema: jsonSchema(
      {
        type: "object",
        properties: { code: { type: "string", description: "The Python program." } },
        required: ["code"],
        additionalProperties: false,
      },
      { validate: codeOf },
    ),
    execute: async ({ code }, { abortSignal }) => {
      const result = await (session ?? isolet).run(code.toWellFormed(), {
        returns: "text",
        ...(!session && { inputs, files }),
        ...given,
        signal: abortSignal,
      });
      await result.abandon();
      return { ok: result.ok, text: report(result), images: imagesOf(result) };
    },
    toModelOutput: ({ output: { text, images } }) =>
      images.length
        ? {
            type: "content",
            value: [
              { type: "text", text },
              ...images.map((image) => ({ type: "image-data" as const, ...image })),
            ],
          }
        : { type: "text", value: text },
  };
}
