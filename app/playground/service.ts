/** Requests to the service, and the two ways in which one can fail. */

export type Stream = "stdout" | "stderr";
export type Bundle = Record<string, unknown>;

export interface Tool {
  name: string;
  signature?: string;
  description?: string;
  early?: boolean;
}

export interface Call {
  id: number;
  name: string;
  args: unknown[] | null;
  kwargs: Record<string, unknown> | null;
}

export interface CallRecord extends Call {
  state: "open" | "answered" | "failed" | "cancelled";
  early: boolean;
  wasted: boolean;
  start: number;
  end: number;
}

export interface Result {
  run?: string;
  pending: Call[];
  value: string | null;
  error: { kind: string; type: string; message: string; traceback: string } | null;
  displays: Bundle[];
  calls: CallRecord[];
  truncated: boolean;
  rolled_back: boolean;
  warning?: string;
  stats: { cpu: number; wall: number };
}

export interface Offer {
  image: string;
  images: string[];
  tools: Tool[];
  limits: Partial<
    Record<"cpu" | "wall" | "memory" | "output" | "message" | "files" | "calls" | "journal", number>
  >;
  network: boolean;
  max_body: number;
  idle: number | null;
}

/** The service said no. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(`${message.charAt(0).toUpperCase()}${message.slice(1)}.`);
  }
}

/** No answer came from the service itself, so what it did is unknown. */
export class Silence extends Error {}

export const service = {
  token: "",
  offer: undefined as Offer | undefined,
  onUnauthorized: (): void => undefined,
  onSilence: (): void => undefined,
};

function silence(message: string): Silence {
  service.onSilence();
  return new Silence(message);
}

/** The browser reports a broken connection as a TypeError, in words of its own. */
export async function overNetwork<Value>(promise: Promise<Value>): Promise<Value> {
  try {
    return await promise;
  } catch (error) {
    throw error instanceof TypeError ? silence("The connection to the service broke.") : error;
  }
}

function refusalIn(text: string): string | undefined {
  try {
    const { error } = JSON.parse(text) as { error: { code?: unknown; message?: unknown } };
    return typeof error.code === "string" && typeof error.message === "string" ? error.message : undefined;
  } catch {
    return undefined;
  }
}

function foreignReply(response: Response): Silence {
  const status = `${String(response.status)} ${response.statusText}`.trim();
  return silence(`Something between this page and the service, such as a proxy, answered ${status}.`);
}

export async function send(
  method: string,
  path: string,
  init: Omit<RequestInit, "headers"> = {},
  headers: Record<string, string> = {},
): Promise<Response> {
  const authorization = service.token ? { Authorization: `Bearer ${service.token}` } : undefined;
  const response = await overNetwork(
    fetch(path, { ...init, method, headers: { ...headers, ...authorization } }),
  );
  if (response.ok) return response;
  const message = refusalIn(await overNetwork(response.text()));
  if (message === undefined) throw foreignReply(response);
  if (response.status === 401) service.onUnauthorized();
  throw new Refusal(response.status, response.status === 401 ? "the service needs a valid token" : message);
}

export async function ask<Reply>(method: string, path: string, body?: object): Promise<Reply> {
  const response = await send(method, path, { body: body && JSON.stringify(body) });
  if (response.headers.get("Content-Type") !== "application/json") throw foreignReply(response);
  return (await overNetwork(response.json())) as Reply;
}

async function* linesOf(body: NonNullable<Response["body"]>): AsyncGenerator<string[]> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let piece; !(piece = await overNetwork(reader.read())).done;) {
    const lines = piece.value.split("\n");
    lines[0] = begun + (lines[0] ?? "");
    begun = lines.pop() ?? "";
    yield lines;
  }
}

/** Gives the text of the result. An error after the stream has begun has the status 500. */
export async function readEvents(
  response: Response,
  onOutput: (stream: Stream, text: string) => void,
): Promise<string> {
  if (response.headers.get("Content-Type") !== "text/event-stream" || !response.body)
    throw foreignReply(response);
  let event = "";
  for await (const lines of linesOf(response.body)) {
    for (const line of lines) {
      if (line.startsWith("event: ")) event = line.slice("event: ".length);
      if (!line.startsWith("data: ")) continue;
      const data = line.slice("data: ".length);
      if (event === "result") return data;
      if (event === "error") throw new Refusal(500, refusalIn(data) ?? data);
      const { stream, text } = JSON.parse(data) as { stream: Stream; text: string };
      onOutput(stream, text);
    }
  }
  throw silence("The connection to the service broke.");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
