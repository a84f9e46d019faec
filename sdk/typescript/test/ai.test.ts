import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { tool } from "isolet";
import { pythonTool, type PythonToolOptions } from "isolet/ai";
import { z } from "zod";
import { open } from "./support.js";

const isolet = open();
const price = tool({
  inputSchema: z.object({ item: z.string() }),
  outputSchema: z.number(),
  execute: () => 3.5,
});

/** Has a model write these programs in turn. Gives the tool's description, and what the model was told of each. */
async function converse(options: PythonToolOptions, ...programs: string[]): Promise<[string, unknown[]]> {
  const usage = {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 0, text: 0, reasoning: 0 },
  };
  const model = new MockLanguageModelV3({
    doGenerate: () => {
      const code = programs.shift();
      const call = {
        type: "tool-call",
        toolCallId: `${programs.length}`,
        toolName: "python",
        input: JSON.stringify({ code }),
      } as const;
      const finishReason = { unified: code ? "tool-calls" : "stop", raw: undefined } as const;
      return Promise.resolve({ content: code ? [call] : [], finishReason, usage, warnings: [] });
    },
  });
  const python = await pythonTool(isolet, options);
  await generateText({ model, tools: { python }, stopWhen: stepCountIs(9), prompt: "Go." });
  const parts = model.doGenerateCalls
    .at(-1)
    ?.prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  const told = parts?.map(
    (part) => part.type === "tool-result" && "value" in part.output && part.output.value,
  );
  return [python.description ?? "", JSON.parse(JSON.stringify(told)) as unknown[]];
}

void test("a model is told the stubs, the value and the traceback", async () => {
  const [description, told] = await converse({ tools: { price } }, "x = price('tea'); print('a'); {x}", "x");
  assert.match(description, /starts afresh.*def price\(item: str\) -> float/s);
  assert.equal(told[0], "a\n{3.5}");
  assert.match(told[1] as string, /^Traceback.*NameError/s);
});

void test("in a session variables last, a pause is undone, and charts are images", async () => {
  const session = await isolet.session({ tools: { price, ask: {} } });
  const chart = "from IPython.display import Image\ndisplay(Image(b'\\x89PNG\\r\\n\\x1a\\n')); x";
  const [description, told] = await converse({ session }, "x = price('tea')", "x = 0; ask()", chart);
  assert.match(description, /Variables and files last.*def price\(item: str\) -> float/s);
  assert.deepEqual(told.slice(1), [
    "The program called ask, which cannot be answered here.",
    [
      { type: "text", text: "<Image>\n3.5" },
      { type: "image-data", mediaType: "image/png", data: "iVBORw0KGgo=" },
    ],
  ]);
});

void test("a session gets its inputs once, and the model is told of them", async () => {
  const options = { session: await isolet.session(), inputs: { xs: [1] }, files: { "a.csv": "" } };
  const [description, told] = await converse(options, "xs.append(2)", "xs");
  assert.match(description, /variables are defined: xs\.\s+These files are there: a\.csv\.$/);
  assert.equal(told[1], "[1, 2]");
});

void test("a tool that needs approval is refused", async () => {
  const guarded = { ...price, needsApproval: true };
  await assert.rejects(pythonTool(isolet, { tools: { guarded } }), /has 'needsApproval'/);
});
