/** One cell: its program, its buttons, and its latest turn. */
import type { EditorView } from "@codemirror/view";
import { button, element, note } from "./dom";
import { editor } from "./editor";
import { listFiles } from "./files";
import { isRefusedOutright, Outcome } from "./outcome";
import { ask, messageOf, send, service } from "./service";
import { session } from "./session";
import { timelines } from "./timeline";
import { type Program, Stopped, Turn } from "./turn";

export interface CellHost {
  changed(): void;
  goOnFrom(cell: Cell): void;
  remove(cell: Cell): void;
  /** A turn failed or was stopped, so those that wait behind it should not run. */
  interrupted(): void;
}

function checkInputs(text: string): void {
  let inputs: unknown;
  try {
    inputs = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The inputs are not JSON: ${messageOf(error)}`, { cause: error });
  }
  if (typeof inputs !== "object" || !inputs || Array.isArray(inputs))
    throw new Error('The inputs must be a JSON object, such as {"n": 3}.');
}

function textOf({ calls }: Turn): string {
  return [...calls.values()]
    .flatMap(({ text, wasted }) => (wasted ? [] : [text]))
    .sort()
    .join();
}

export class Cell {
  readonly node = element("section", { className: "cell card", tabIndex: -1 });
  private readonly editor: EditorView;
  private readonly inputs = element("textarea", { rows: 2, spellcheck: false });
  private readonly runButton = button("run main", "Run", () => this.run());
  private readonly stopButton = button("stop", "Stop", () => this.stop());
  private readonly status = element("span", { className: "status faint", role: "status" });
  private readonly staleNote = note();
  private readonly below = element("div");
  /** What is waiting or at work. */
  private turns: Turn[] = [];
  private earlierStatus = "";
  private isWaiting = false;
  private isComparing = false;
  /** What the outcome below is of. */
  private shown?: { program: Program; isOfEndedSession: boolean };

  constructor(
    program: Program,
    private readonly host: CellHost,
  ) {
    const changed = (): void => {
      this.refresh();
      host.changed();
    };
    const runAndGoOn = (): void => {
      void this.run();
      host.goOnFrom(this);
    };
    this.editor = editor(program.source, { changed, run: () => void this.run(), runAndGoOn });
    this.inputs.value = program.inputs;
    this.inputs.oninput = changed;
    const hint = "Inputs: a JSON object, whose members become globals when this cell runs";
    const inputsField = element("label", { className: "faint", hidden: !program.inputs }, hint, this.inputs);
    const showInputs = button("inputs plain far", "Inputs", () => {
      inputsField.hidden = !inputsField.hidden && !this.inputs.value;
      this.inputs.focus();
    });
    const remove = button("remove plain", "Remove", () => host.remove(this));
    const bar = element(
      "div",
      { className: "bar" },
      this.runButton,
      this.stopButton,
      this.status,
      showInputs,
      remove,
    );
    this.node.append(this.editor.dom, inputsField, bar, this.staleNote, this.below);
    this.refresh();
  }

  get program(): Program {
    return { source: this.editor.state.doc.toString(), inputs: this.inputs.value };
  }

  focus(): void {
    this.editor.focus();
    this.node.scrollIntoView({ block: "nearest" });
  }

  noteEndOfSession(): void {
    if (this.shown) this.shown.isOfEndedSession = true;
    this.refresh();
  }

  stop(): void {
    for (const turn of this.turns) void turn.stop();
    if (this.isWaiting) this.skip("It did not run.");
  }

  skipIfWaiting(): void {
    if (this.isWaiting) this.skip("It did not run, since a cell before it did not finish.");
  }

  /** Its last outcome stays until its place in the line comes. */
  async run(): Promise<void> {
    if (this.turns.length) return;
    const { program } = this;
    const outcome = new Outcome();
    const turn = new Turn(outcome);
    const show = (): void => {
      this.shown = { program, isOfEndedSession: false };
      this.below.replaceChildren(outcome.node);
    };
    this.begin(turn);
    try {
      await session.use(async (path) => {
        if (!this.turns.includes(turn)) return;
        checkInputs(program.inputs);
        show();
        await this.take(turn, path, program, outcome);
      });
    } catch (error) {
      if (!this.turns.includes(turn)) return;
      show();
      this.shown = undefined;
      this.end(outcome.fail(error, false));
      this.host.interrupted();
    }
  }

  private async take(turn: Turn, path: string, program: Program, outcome: Outcome): Promise<void> {
    const { turns } = session.known;
    const title = turns === undefined ? "" : `Turn ${String(turns + 1)}. `;
    let status: string;
    let hasFinished = false;
    this.work("Running…");
    session.noteStart();
    try {
      const result = await turn.run(path, program);
      session.noteTurn(!result.rolled_back);
      status = (result.rolled_back ? "" : title) + outcome.finish(result);
      hasFinished = !result.error;
    } catch (error) {
      const isUndone = isRefusedOutright(error) || (error instanceof Stopped && error.isRolledBack);
      session.noteTurn(isUndone ? false : "perhaps");
      status = outcome.fail(error, turn.hasBegun || !isUndone);
    }
    if (turn.calls.size) outcome.node.append(this.callsOf(turn, program));
    if (!hasFinished) this.host.interrupted();
    await listFiles(path);
    const hasAttention =
      this.node.contains(document.activeElement) || document.activeElement === document.body;
    this.end(status);
    if (hasAttention) this.reveal(outcome.node);
  }

  /** Scrolls just far enough that the start of the outcome is in view. */
  private reveal(node: HTMLElement): void {
    const { top, height } = node.getBoundingClientRect();
    const hidden = top + Math.min(height, innerHeight / 3) - innerHeight;
    if (hidden > 0 && this.node.getBoundingClientRect().top < innerHeight) scrollBy(0, hidden + 10);
  }

  /** A comparison runs the cell again, so it is offered only where no call can be real. */
  private callsOf(turn: Turn, program: Program): HTMLElement {
    const box = element("div", { className: "calls" }, ...timelines({ "Tool calls": turn }));
    if (service.offer?.tools.length || service.offer?.network) return box;
    const about = "Runs the cell twice more with one seed, each time in a copy of the session as it is then.";
    const compared = element("div", { className: "compared" });
    const compare = button("compare", "Compare with early reads off", () =>
      this.compare(program, turn, compared),
    );
    box.append(
      element("div", { className: "bar" }, compare, element("span", { className: "faint" }, about)),
      compared,
    );
    return box;
  }

  private async compare(program: Program, first: Turn, box: HTMLElement): Promise<void> {
    if (this.turns.length) return;
    const seed = Math.floor(Math.random() * 2 ** 32);
    const [on, off] = [new Turn(undefined, { seed }), new Turn(undefined, { seed, early: false })];
    const failures = new Set<string>();
    this.begin(on, off);
    try {
      await session.use(async (path) => {
        if (!this.turns.includes(on)) return;
        this.work("Comparing…");
        for (const turn of [on, off]) {
          const copy = `v1/sessions/${(await ask<{ session: string }>("POST", `${path}/fork`)).session}`;
          const { error } = await turn
            .run(copy, program)
            .finally(() => send("DELETE", copy).catch(() => undefined));
          if (error?.kind === "cancelled") throw new Stopped(true);
          if (error) failures.add(error.type);
        }
        box.replaceChildren(...timelines({ "Early reads on": on, "Early reads off": off }));
        if (textOf(off) !== textOf(first))
          box.append(
            note(
              "These are not the calls above: the cell depends on chance, or on variables that have changed.",
            ),
          );
        if (failures.size)
          box.append(note(`In the copies, the cell failed with ${[...failures].join(" and ")}.`));
      });
    } catch (error) {
      box.append(note(`The comparison did not finish. ${messageOf(error)}`));
    }
    if (this.turns.includes(on)) this.end(this.earlierStatus);
  }

  /** An outcome that is still shown keeps its own status. */
  private skip(words: string): void {
    this.end(this.shown ? this.earlierStatus : words);
    if (this.shown && !this.isComparing) this.below.prepend(note(`${words} This is from its last run.`));
  }

  private begin(...turns: Turn[]): void {
    this.turns = turns;
    this.isComparing = turns.length > 1;
    this.earlierStatus = this.status.textContent;
    this.below.querySelector(":scope > .note")?.remove();
    this.isWaiting = true;
    this.status.textContent = "Waiting…";
    this.refresh();
  }

  private work(status: string): void {
    this.isWaiting = false;
    this.status.textContent = status;
    this.refresh();
  }

  private end(status: string): void {
    this.turns = [];
    this.work(status);
  }

  private refresh(): void {
    const { shown, program } = this;
    const isEdited =
      shown && (shown.program.source !== program.source || shown.program.inputs !== program.inputs);
    const edited = isEdited ? "The cell has been edited since this ran." : "";
    this.staleNote.textContent = shown?.isOfEndedSession ? "This is from an earlier session." : edited;
    this.staleNote.hidden = !this.staleNote.textContent;
    this.node.classList.toggle("stale", !this.staleNote.hidden);
    this.node.ariaBusy = String(this.turns.length > 0);
    if ([this.runButton, this.stopButton].some((it) => it === document.activeElement))
      this.node.focus({ preventScroll: true });
    this.runButton.disabled = this.turns.length > 0;
    this.stopButton.disabled = !this.turns.length;
  }
}
