/** All that is shown under a cell for one turn, and the words for how it ended. */
import { display, TAGS_MAX } from "./displays";
import { count, element, note, shorten } from "./dom";
import { limitText } from "./offer";
import { Output } from "./output";
import { messageOf, Refusal, type Result, Silence, type Stream } from "./service";
import { type Listener, Stopped } from "./turn";

const DISPLAYS_MAX = 50;
const TRACEBACK_MAX = 20_000;
const VALUE_MAX = 10_000;
const ROLLED_BACK = "The session is as it was before this turn, but what its tools did stays done.";

export class Outcome implements Listener {
  private readonly printed = new Output();
  private readonly displays = element("div", { className: "displays" });
  readonly node = element("div", { className: "outcome" }, this.printed.node, this.displays);
  private readonly room = { tags: TAGS_MAX };
  private displayed = 0;
  private isTruncated = false;

  output(stream: Stream, text: string): void {
    this.printed.add(stream, text);
  }

  result(result: Result): void {
    for (const bundle of result.displays)
      if (this.displayed++ < DISPLAYS_MAX) this.displays.append(...display(bundle, this.room));
    this.isTruncated ||= result.truncated;
    if (result.warning) this.node.append(note(result.warning));
  }

  /** This and the next give the cell's status. */
  finish({ value, error, rolled_back, stats }: Result): string {
    this.close();
    if (value !== null) this.showValue(value);
    if (error && error.kind !== "cancelled") this.showError(error);
    if (rolled_back) this.node.append(note(ROLLED_BACK));
    const ending = error?.kind === "cancelled" ? "Stopped" : error ? "Failed" : "Finished";
    return `${ending} after ${count(Number((stats.cpu * 1000).toPrecision(2)))} ms of CPU time.`;
  }

  fail(error: unknown, mayHaveRun: boolean): string {
    this.close();
    if (error instanceof Stopped) {
      if (mayHaveRun)
        this.node.append(
          note(
            error.isRolledBack
              ? ROLLED_BACK
              : "The service did not confirm it, so the turn may have finished.",
          ),
        );
      return mayHaveRun ? "Stopped." : "It did not run.";
    }
    this.node.append(element("div", { className: "error" }, element("strong", {}, messageOf(error))));
    if (!mayHaveRun) return "It did not run.";
    const rest = error instanceof Silence ? "some or all of it" : "some of it";
    this.node.append(note(`The service may have run ${rest}, and tools that it called may have acted.`));
    return "It may have partly run.";
  }

  private close(): void {
    this.printed.draw();
    if (this.displayed > DISPLAYS_MAX)
      this.node.append(
        note(`This page shows the first ${count(DISPLAYS_MAX)} of ${count(this.displayed)} displays.`),
      );
    if (this.isTruncated)
      this.node.append(
        note(
          `The service dropped some output: a turn may print ${limitText("output")} (the output limit), and display ${limitText("message")} (the message limit).`,
        ),
      );
  }

  /** A table keeps its columns, and one long line wraps. */
  private showValue(text: string): void {
    this.node.append(
      element("pre", { className: text.includes("\n") ? "value" : "value wraps", tabIndex: 0 }, text),
    );
    if (text.length >= VALUE_MAX && text.endsWith("..."))
      this.node.append(note(`The text of a value is cut at ${count(VALUE_MAX)} characters.`));
  }

  private showError({ type, message, traceback }: NonNullable<Result["error"]>): void {
    const headline = element("strong", {}, shorten(message ? `${type}: ${message}` : type, 1000));
    const lines = element(
      "pre",
      { tabIndex: 0, hidden: !traceback },
      traceback.length > TRACEBACK_MAX ? "…" : "",
      traceback.slice(-TRACEBACK_MAX),
    );
    this.node.append(element("div", { className: "error" }, headline, lines));
    lines.scrollTop = lines.scrollHeight;
    if (/ImportError|ModuleNotFoundError/.test(type) && message.includes("image"))
      this.node.append(
        note("On this page, choose an image in the menu at the top. It lists those that the service offers."),
      );
    if (message.includes("No space left on device"))
      this.node.append(
        note(`The files limit is ${limitText("files")}, in at most 10,000 files and folders.`),
      );
  }
}

/** A refusal of the program itself is the only failure after which it is sure not to have run. */
export function isRefusedOutright(error: unknown): boolean {
  return error instanceof Refusal && error.status < 500;
}
