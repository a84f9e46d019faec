/** What a program displays. All of it is hostile, so none becomes a part of this page's document. */
import { count, element, note, shorten, size } from "./dom";
import type { Bundle } from "./service";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MARKUP_MAX = 1 << 20;
/** For a whole turn. A browser may take time by the square of their number. */
export const TAGS_MAX = 20_000;
const FRAME_STYLE = `<meta name="color-scheme" content="light dark"><style>
  body { margin: 0; font: 13px/1.5 system-ui, sans-serif; }
  table { border: 0; border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { padding: 2px 10px; border: 0; border-bottom: 1px solid #8885; text-align: right; white-space: nowrap; }
</style>`;

/** Some of these make a browser connect to a server even where it may load nothing. A tag's name has no escapes. */
const CONNECTING = /<(\/?)(?:a|area|form|link|meta|base|i?frame|fencedframe|object|embed)(?=[\s/>])/gi;

/**
 * Without `allow-scripts` nothing in the frame runs, and the page's Content-Security-Policy holds there too.
 * The page may look into it, to fit its height.
 */
function frame(html: string): HTMLElement[] {
  const hasScript = /<script/i.test(html);
  const made = element("iframe", { title: "A display of the program", className: "html" });
  made.setAttribute("sandbox", "allow-same-origin");
  made.srcdoc = `<!doctype html>${FRAME_STYLE}${html.replace(CONNECTING, "<$1span")}`;
  made.onload = () => {
    const root = made.contentDocument?.documentElement;
    const bar = (made.contentWindow?.innerHeight ?? 0) - (root?.clientHeight ?? 0);
    made.style.height = `${String((root?.offsetHeight ?? 0) + bar + 2)}px`;
  };
  return hasScript ? [made, note("This display has scripts, which the page does not run.")] : [made];
}

function plain(bundle: Bundle): string {
  const text = bundle["text/markdown"] ?? bundle["text/latex"] ?? bundle["text/plain"];
  return typeof text === "string" ? shorten(text, 20_000) : `A display of ${Object.keys(bundle).join(", ")}`;
}

/** As an image, SVG runs no script and loads nothing. */
export function display(bundle: Bundle, room: { tags: number }): HTMLElement[] {
  const alt = shorten(plain(bundle), 200);
  const picture = PICTURES.find((type) => type in bundle);
  if (picture) {
    const { "$py:bytes": base64 } = bundle[picture] as { "$py:bytes": string };
    return [element("img", { alt, src: `data:${picture};base64,${base64}` })];
  }
  const svg = bundle["image/svg+xml"];
  const markup = svg ?? bundle["text/html"];
  const text = element("pre", { tabIndex: 0 }, plain(bundle));
  if (typeof markup !== "string") return [text];
  const tags = markup.length > MARKUP_MAX ? Infinity : markup.split(/<[^/]/).length;
  if (tags > room.tags) {
    const most = `${size(MARKUP_MAX)}, and ${count(TAGS_MAX)} tags in a turn`;
    return [text, note(`This page draws HTML and SVG of up to ${most}, so here is its text.`)];
  }
  room.tags -= tags;
  if (!svg) return frame(markup);
  const whole = markup.includes("xmlns=")
    ? markup
    : markup.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"');
  return [element("img", { alt, src: `data:image/svg+xml,${encodeURIComponent(whole)}` })];
}
