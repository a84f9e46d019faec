/** What a program displays. All of it is hostile, so none becomes a part of this page's document. */
import { element, note, shorten, size } from "./dom";
import type { Bundle } from "./service";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MARKUP_MAX = 1 << 20;
const FRAME_STYLE = `<meta name="color-scheme" content="light dark"><style>
  body { margin: 0; font: 13px/1.5 system-ui, sans-serif; }
  table { border: 0; border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { padding: 2px 10px; border: 0; border-bottom: 1px solid #8885; text-align: right; white-space: nowrap; }
</style>`;

/**
 * Without `allow-scripts` nothing in the frame runs, and the page's Content-Security-Policy holds there too.
 * The page may look into it, to fit its height. A <link> could connect to a server in spite of that policy.
 */
function frame(html: string): HTMLElement[] {
  const parsed = new DOMParser().parseFromString(html, "text/html");
  const hasScript = parsed.querySelector("script");
  for (const each of parsed.querySelectorAll("link, meta, base, script, iframe")) each.remove();
  const made = element("iframe", { title: "A display of the program", className: "html" });
  made.setAttribute("sandbox", "allow-same-origin");
  made.srcdoc = `<!doctype html>${FRAME_STYLE}${parsed.documentElement.innerHTML}`;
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
export function display(bundle: Bundle): HTMLElement[] {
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
  if (markup.length > MARKUP_MAX)
    return [text, note(`This page draws HTML and SVG of up to ${size(MARKUP_MAX)}, so here is its text.`)];
  if (!svg) return frame(markup);
  const whole = markup.includes("xmlns=")
    ? markup
    : markup.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"');
  return [element("img", { alt, src: `data:image/svg+xml,${encodeURIComponent(whole)}` })];
}
