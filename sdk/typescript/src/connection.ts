/** Requests to the service: their retries, their streams of output, and cancelling them. */
import { type Child, startChild } from "./child.js";
import { parse } from "./values.js";

export interface Options {
  /** The service's address. Without it, a private service is started when one is first needed. */
  url?: string | URL;
  token?: string;
  /** How many times a request is repeated after a failure that may pass. The default is 5. */
  retries?: number;
  /** Stands in for the global `fetch`, as to add headers. */
  fetch?: typeof fetch;
  /** The program for a private service. The default is `$ISOLET_COMMAND`, or else `isolet`. */
  command?: string;
  /** More options for a private service, such as `["--image", "science"]`. */
  args?: readonly string[];
}

/** A request gave no result. A program's own failure is a result, and never this. */
export class IsoletError extends Error {
  override name = "IsoletError";

  constructor(
    message: string,
    /** The service's code, or one of those in the manual. */
    readonly code: string,
    /** Of HTTP; 0 if no reply came. */
    readonly status = 0,
    /** Seconds, if the service said when to try again. */
    readonly retryAfter?: number,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

export type Stream = "stdout" | "stderr";

export interface Request {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  body?: string | Uint8Array;
  signal?: AbortSignal;
  /** Asks for events. It must not throw. */
  onOutput?: (text: string, stream: Stream) => void;
  wantsBytes?: boolean;
  /** The result is to leave out what a client that goes on answering does not need. */
  isMinimal?: boolean;
  /** Giving up would lose a run, so it waits out any 429. */
  isPatient?: boolean;
  /** Called with its key if it fails after a try that may have taken effect. */
  onUnknown?: (key: string) => void;
}

interface Address {
  url: string | URL;
  token?: string;
}

/** Waiting longer than this many seconds is for the caller to decide. */
const LONGEST_WAIT = 60;
/** Milliseconds that the service gets to confirm a cancellation. */
export const GRACE = 2000;
/** Node's codes for a connection that was never made. */
const UNSENT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER)$|CERT/;

/** Settles as `promise` does, unless the signal comes first. */
export function unlessAborted<Value>(promise: Promise<Value>, signal?: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

function sleep(milliseconds: number, signal?: AbortSignal): Promise<unknown> {
  let timer: ReturnType<typeof setTimeout>;
  const slept = new Promise((resolve) => (timer = setTimeout(resolve, milliseconds)));
  return unlessAborted(slept, signal).finally(() => clearTimeout(timer));
}

/** The body may be a proxy's page. */
function refusal(text: string, status: number, retryAfter: string | null): IsoletError {
  const seconds =
    retryAfter && (/^\d+$/.test(retryAfter) ? +retryAfter : (Date.parse(retryAfter) - Date.now()) / 1000);
  const wait = typeof seconds === "number" && !Number.isNaN(seconds) ? Math.max(seconds, 0) : undefined;
  try {
    const { error } = JSON.parse(text) as { error: { code: string; message: string } };
    return new IsoletError(error.message.toString(), error.code.toString(), status, wait);
  } catch {
    const code = status >= 500 ? "outcome_unknown" : "bad_reply";
    return new IsoletError(
      `the reply is not the service's, and has the status ${status}`,
      code,
      status,
      wait,
    );
  }
}

async function* linesOf(response: Response): AsyncGenerator<string> {
  let start = "";
  const decoder = new TextDecoder();
  for await (const bytes of response.body ?? []) {
    const lines = decoder.decode(bytes as Uint8Array, { stream: true }).split("\n");
    lines[0] = start + lines[0];
    start = lines.pop() ?? "";
    yield* lines;
  }
}

/** An error that comes as an event has no status or headers of its own, so those follow from its code. */
async function readEvents(
  response: Response,
  onOutput: (text: string, stream: Stream) => void,
): Promise<unknown> {
  let event = "";
  let last: string | undefined;
  for await (const line of linesOf(response)) {
    if (line.startsWith("event: ")) event = line.slice("event: ".length);
    if (!line.startsWith("data: ")) continue;
    const data = line.slice("data: ".length);
    if (event === "error")
      throw refusal(data, response.status, /"code":"(unavailable|outcome_unknown)"/.test(data) ? "1" : null);
    if (event === "result") last = data;
    if (event !== "output") continue;
    const { text, stream } = JSON.parse(data) as { text: string; stream: Stream };
    onOutput(text, stream);
  }
  if (last === undefined) throw new Error("the stream ended before its result");
  return parse(last);
}

/** One request, over all its tries. Each carries the same key, so the service runs nothing twice. */
class Exchange {
  readonly #key = crypto.randomUUID();
  readonly #hangUp = new AbortController();
  /** When the first try began that may have arrived. */
  #sentAt?: number;
  /** How much of each stream the caller has had. */
  readonly #heard = { stdout: 0, stderr: 0 };

  constructor(
    readonly address: Address,
    readonly options: Options,
    readonly request: Request,
  ) {}

  #prepare(method: string, path: string): [URL, RequestInit & { headers: Headers }] {
    const { url, token } = this.address;
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    const init = { method, headers, signal: this.#hangUp.signal, redirect: "manual" } as const;
    return [new URL(`v1/${path}`, String(url).replace(/\/*$/, "/")), init];
  }

  #hear(text: string, stream: Stream, place: number): void {
    const fresh = text.slice(Math.max(this.#heard[stream] - place, 0));
    this.#heard[stream] += fresh.length;
    if (fresh) this.request.onOutput?.(fresh, stream);
  }

  async #read(response: Response): Promise<unknown> {
    if (!response.ok)
      throw refusal(await response.text(), response.status, response.headers.get("Retry-After"));
    if (this.request.wantsBytes) return new Uint8Array(await response.arrayBuffer());
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream"))
      return parse((await response.text()) || "{}");
    const places = { stdout: 0, stderr: 0 };
    const result = await readEvents(response, (text, stream) => {
      this.#hear(text, stream, places[stream]);
      places[stream] += text.length;
    });
    for (const stream of ["stdout", "stderr"] as const)
      if (!places[stream]) this.#hear((result as Record<Stream, string>)[stream], stream, 0);
    return result;
  }

  async #tryOnce(): Promise<unknown> {
    const { method, path, body, onOutput } = this.request;
    const [url, init] = this.#prepare(method, path);
    const began = Date.now();
    init.headers.set("Idempotency-Key", this.#key);
    if (this.#sentAt)
      init.headers.set("Idempotency-Age", String(Math.max(Math.ceil((began - this.#sentAt) / 1000), 0)));
    if (onOutput) init.headers.set("Accept", "text/event-stream");
    if (this.request.isMinimal) init.headers.set("Prefer", "return=minimal");
    if (typeof body === "string") init.headers.set("Content-Type", "application/json");
    try {
      return await this.#read(await (this.options.fetch ?? fetch)(url, { ...init, body }));
    } catch (thrown) {
      const { message, code } = ((thrown as Error).cause ?? thrown) as { message: string; code?: string };
      const isUnsent = !this.#sentAt && (method === "GET" || UNSENT.test(code ?? ""));
      const error =
        thrown instanceof IsoletError
          ? thrown
          : new IsoletError(
              `no reply from ${url.origin}${isUnsent ? "" : ", and the request may have run"}: ${message || code}`,
              isUnsent ? "unreachable" : "outcome_unknown",
              0,
              undefined,
              { cause: thrown },
            );
      if (error.code === "outcome_unknown" && method !== "GET") this.#sentAt ??= began;
      throw error;
    }
  }

  /** Hanging up would leave the request at work, so it is cancelled by its key. That may overtake it. */
  async #cancel(): Promise<void> {
    const timer = setTimeout(() => this.#hangUp.abort(), this.request.method === "GET" ? 0 : GRACE);
    try {
      for (let pause = 20; ; pause *= 2) {
        await (
          await (this.options.fetch ?? fetch)(...this.#prepare("DELETE", `requests/${this.#key}`))
        ).text();
        await sleep(pause, this.#hangUp.signal);
      }
    } catch {
      await sleep(GRACE, this.#hangUp.signal).catch(() => undefined);
    } finally {
      clearTimeout(timer);
      this.#hangUp.abort();
    }
  }

  /** Once cancelled, it goes on only to learn what became of a try that may have arrived. */
  async #keepTrying(): Promise<unknown> {
    const { signal, isPatient } = this.request;
    for (let failures = 0; ;) {
      let error: unknown;
      try {
        return await this.#tryOnce();
      } catch (thrown) {
        error = thrown;
      }
      if (this.#hangUp.signal.aborted || !this.#sentAt) signal?.throwIfAborted();
      if (!(error instanceof IsoletError)) throw error;
      const { status, retryAfter } = error;
      const mayPass = retryAfter !== undefined || [0, 408, 429, 502, 503, 504].includes(status);
      const wait = retryAfter ?? Math.min(0.1 * 2 ** failures, 5) * (1 + Math.random() / 2);
      const isAtWork = status === 409; // and its limits will end it
      if (!isAtWork && !(status === 429 && (isPatient || this.options.url === undefined))) failures++;
      if (!mayPass || wait > LONGEST_WAIT || failures > (this.options.retries ?? 5)) {
        signal?.throwIfAborted();
        if (!this.#sentAt || error.code === "outcome_unknown" || isAtWork) throw error;
        const message = `the request may have run, since a reply was lost; and then: ${error.message}`;
        throw new IsoletError(message, "outcome_unknown", status, retryAfter, { cause: error });
      }
      await sleep(wait * 1000, this.#sentAt ? this.#hangUp.signal : signal).catch(() =>
        signal?.throwIfAborted(),
      );
    }
  }

  async finish(): Promise<unknown> {
    const { signal, onUnknown } = this.request;
    const cancel = (): void => void this.#cancel();
    signal?.addEventListener("abort", cancel);
    try {
      return await this.#keepTrying();
    } catch (error) {
      if (this.#sentAt) onUnknown?.(this.#key);
      throw error;
    } finally {
      signal?.removeEventListener("abort", cancel);
      if (signal?.aborted) this.#hangUp.abort();
    }
  }
}

export class Connection {
  #child?: Promise<Child>;
  #closed?: IsoletError;
  /** Aborting one cancels a run. */
  readonly running = new Set<AbortController>();

  constructor(readonly options: Options) {
    if (typeof options !== "object") throw new TypeError("Isolet takes an object, such as { url, token }");
    if (options.url === undefined && options.token) throw new TypeError("there is a token, but no url");
    if (options.url === undefined) return;
    if (!/^https?:\/\/./i.test(String(options.url)))
      throw new TypeError("url must start with http:// or https://");
    if (options.token && !/^[!-~]+$/.test(options.token))
      throw new TypeError("token must be visible ASCII, with no space or line end");
  }

  /** A private service that has died is started again, without its sessions. */
  #address(): Promise<Address> {
    const { url, token, command, args = [] } = this.options;
    if (url !== undefined) return Promise.resolve({ url, token });
    if (!this.#child) {
      this.#child = startChild(command, args).catch((cause: Error) => {
        throw new IsoletError(cause.message, "unreachable", 0, undefined, { cause });
      });
      const forget = (): void => (this.#child = undefined);
      void this.#child.then((child) => child.ended).then(forget, forget);
    }
    return this.#child;
  }

  /** After `close` it still deletes, unless all has gone with a private service. */
  async send<Reply>(request: Request): Promise<Reply> {
    if (this.#closed && request.method !== "DELETE") throw this.#closed;
    if (this.#closed && this.options.url === undefined) return undefined as Reply;
    const address = await unlessAborted(this.#address(), request.signal);
    request.signal?.throwIfAborted();
    return (await new Exchange(address, this.options, request).finish()) as Reply;
  }

  /** What is gone already counts as deleted, also if a try whose reply was lost has done it. */
  async delete(path: string, signal?: AbortSignal): Promise<void> {
    await this.send({ method: "DELETE", path, signal }).catch((error: unknown) => {
      const last = error instanceof IsoletError && error.cause instanceof IsoletError ? error.cause : error;
      if (!(last instanceof IsoletError && last.code === "not_found")) throw error;
    });
  }

  async close(): Promise<void> {
    this.#closed = new IsoletError("this Isolet has been closed", "closed");
    for (const run of this.running) run.abort(this.#closed);
    await this.#child?.then(
      (child) => child.stop(),
      () => undefined,
    );
  }
}
