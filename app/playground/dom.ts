/** Making elements. Whatever comes from a program or a user is set as text, never as markup. */

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function find<Kind extends HTMLElement>(id: string, kind: new () => Kind): Kind {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

/** The second click of a double click does nothing. */
export function onClick(target: HTMLElement, act: () => unknown): void {
  target.onclick = (event) => event.detail < 2 && act();
}

export function button(className: string, text: string, act: () => unknown): HTMLButtonElement {
  const made = element("button", { className }, text);
  onClick(made, act);
  return made;
}

export function note(...content: (Node | string)[]): HTMLElement {
  return element("p", { className: "note" }, ...content);
}

/** Puts a line at the top of the page, in place of the last one of its kind. */
export function announce(kind: "connection" | "notice", ...content: (Node | string)[]): void {
  const banner = find(kind, HTMLElement);
  const dismiss = button("plain", "Dismiss", () => (banner.hidden = true));
  banner.replaceChildren(...content, " ", dismiss);
  banner.hidden = false;
}

/** With this type, a browser never shows the content as a page of the service. */
export function download(name: string, content: Blob | string): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function count(number: number): string {
  return number.toLocaleString("en-US");
}

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${count(Number((bytes / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

export function shorten(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}

export function sleep(milliseconds: number): Promise<void> {
  return new Promise((done) => setTimeout(done, milliseconds));
}
