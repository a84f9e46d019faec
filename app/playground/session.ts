/** The notebook's session. It takes one request at a time, so all that uses it waits in one line. */
import { announce } from "./dom";
import { ask, Refusal, send } from "./service";
import { recall, remember } from "./storage";

interface Known {
  id?: string;
  image?: string;
  /** The turns that it has kept, which tracebacks count by; unknown after a reply was lost. */
  turns?: number;
  isInTurn?: boolean;
}

/** A tab leaves its session in storage only as it closes, so a copy of a tab that is open gets none. */
let known = recall<Known>("session") ?? {};
const hide = (): void => remember("session", { image: known.image });
hide();
addEventListener("pageshow", hide);
addEventListener("pagehide", () => remember("session", known));

let line: Promise<unknown> = Promise.resolve();

function update(changes: Known): void {
  known = { ...known, ...changes };
}

function forget(): void {
  update({ id: undefined });
  session.onEnded();
}

/** Its path, unless there is none. A turn that a reload or a broken connection left waiting is given up. */
async function check(): Promise<string | undefined> {
  if (!known.id) return undefined;
  const path = `v1/sessions/${known.id}`;
  try {
    const { run } = await ask<{ run?: string }>("GET", path);
    if (run) await send("DELETE", `v1/runs/${run}`);
    return path;
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
    announce(
      "notice",
      "The session has expired, or the service was restarted. Its variables and files are gone.",
    );
    forget();
    return undefined;
  }
}

async function create(): Promise<string> {
  const { session: id } = await ask<{ session: string }>("POST", "v1/sessions", { image: known.image });
  update({ id, turns: 0 });
  return `v1/sessions/${id}`;
}

function inLine<Value>(task: () => Promise<Value>): Promise<Value> {
  const done = line.then(task);
  line = done.catch(() => undefined);
  return done;
}

export const session = {
  onEnded: (): void => undefined,

  get known(): Readonly<Known> {
    return known;
  },

  /** The task gets the path of the session, which is made if there is none. */
  use: <Value>(task: (path: string) => Promise<Value>): Promise<Value> =>
    inLine(async () => task((await check()) ?? (await create()))),

  /** The same, but it does nothing if there is none. */
  visit: (task: (path: string) => Promise<void>): Promise<void> =>
    inLine(async () => {
      const path = await check();
      if (path) await task(path);
    }),

  noteStart: (): void => update({ isInTurn: true }),

  noteTurn(kept: boolean | "perhaps"): void {
    update({ isInTurn: false });
    update({
      turns: kept === "perhaps" || known.turns === undefined ? undefined : known.turns + Number(kept),
    });
  },

  /** If the service cannot be told, the old session expires by itself. */
  restart: (image: string): Promise<void> =>
    inLine(async () => {
      const { id } = known;
      update({ image });
      forget();
      if (id) await send("DELETE", `v1/sessions/${id}`).catch(() => undefined);
    }),
};
