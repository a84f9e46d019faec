/** A turn's stdout and stderr, in the order written. Of a flood, only the start and the end are drawn. */
import { button, count, download, element, note } from "./dom";
import type { Stream } from "./service";

const DRAW_MS = 60;
const END = { characters: 10_000, lines: 200 };

// eslint-disable-next-line no-control-regex
const COLOURS = /\x1b\[[\d;]*[mK]/g;

/** As a terminal would leave it, but for the colours: a carriage return starts its line again. */
function plain(text: string): string {
  const lines = text.replace(COLOURS, "").split("\n");
  return lines.map((line) => line.split("\r").filter(Boolean).at(-1) ?? "").join("\n");
}

export class Output {
  readonly node = element("div", { className: "output" });
  private readonly box = element("pre", { className: "wraps", tabIndex: 0 });
  private text = "";
  private readonly errors: { start: number; end: number }[] = [];
  private timer?: number;

  add(stream: Stream, text: string): void {
    const last = this.errors.at(-1);
    const start = this.text.length;
    this.text += text;
    if (stream === "stderr" && last?.end === start) last.end = this.text.length;
    else if (stream === "stderr") this.errors.push({ start, end: this.text.length });
    this.timer ??= window.setTimeout(() => this.draw(), DRAW_MS);
  }

  draw(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const { text, box } = this;
    if (!text) return;
    const follows = box.scrollTop + box.clientHeight >= box.scrollHeight - 20;
    const head = text.slice(0, END.characters).split("\n", END.lines).join("\n").length;
    const tail = text.length - text.slice(-END.characters).split("\n").slice(-END.lines).join("\n").length;
    if (!box.isConnected) this.node.append(box);
    box.nextSibling?.remove();
    if (tail - head < 1000) {
      box.replaceChildren(...this.pieces(0, text.length));
    } else {
      const gap = element(
        "span",
        { className: "faint" },
        `\n… ${count(tail - head)} characters are not shown …\n`,
      );
      box.replaceChildren(...this.pieces(0, head), gap, ...this.pieces(tail, text.length));
      const all = button("plain", "Download what was kept", () => download("output.txt", this.text));
      box.after(note("The output is long, so its middle is not shown. ", all));
    }
    if (follows) box.scrollTop = box.scrollHeight;
  }

  private pieces(from: number, to: number): (Node | string)[] {
    const pieces: (Node | string)[] = [];
    let at = from;
    for (const { start, end } of this.errors.filter((range) => range.end > from && range.start < to)) {
      pieces.push(plain(this.text.slice(at, Math.max(start, at))));
      pieces.push(
        element(
          "span",
          { className: "stderr" },
          plain(this.text.slice(Math.max(start, at), (at = Math.min(end, to)))),
        ),
      );
    }
    return [...pieces, plain(this.text.slice(at, to))];
  }
}
