/** A turn's tool calls, drawn against time. */
import { count, element, note, shorten } from "./dom";
import type { TimedCall, Turn } from "./turn";

const ROWS_MAX = 200;
const KINDS = {
  asked: "Started when the program asked",
  early: "Started early",
  wasted: "Started early, and not needed",
  failed: "Failed or cancelled",
};

function kindOf(call: TimedCall): keyof typeof KINDS {
  if (call.wasted) return "wasted";
  if (call.state !== "answered") return "failed";
  return call.early ? "early" : "asked";
}

function row(call: TimedCall, scale: number): HTMLElement {
  const span = element("div", {
    className: `span ${kindOf(call)}`,
    role: "img",
    ariaLabel: KINDS[kindOf(call)],
  });
  span.style.marginLeft = `${String(Math.min((100 * call.start) / scale, 99))}%`;
  span.style.width = `${String((100 * Math.max(Math.min(call.end, scale) - call.start, 0)) / scale)}%`;
  return element("li", {}, element("code", {}, shorten(call.text, 160)), span);
}

/** Each turn under its title, all to one scale. */
export function timelines(turns: Record<string, Turn>): HTMLElement[] {
  const scale = Math.max(...Object.values(turns).map(({ took }) => took));
  const keys = Object.entries(KINDS).map(([kind, text]) =>
    element("li", {}, element("span", { className: `span ${kind}` }), text),
  );
  const drawn = Object.entries(turns).flatMap(([title, { calls, took }]) => [
    element(
      "h3",
      {},
      `${title} `,
      element("span", { className: "faint" }, `${count(Math.round(took))} ms in all`),
    ),
    element(
      "ul",
      { className: "timeline" },
      ...[...calls.values()].slice(0, ROWS_MAX).map((call) => row(call, scale)),
    ),
    ...(calls.size > ROWS_MAX
      ? [note(`These are the first ${count(ROWS_MAX)} of ${count(calls.size)} calls.`)]
      : []),
  ]);
  return [...drawn, element("ul", { className: "legend" }, ...keys)];
}
