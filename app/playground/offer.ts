/** Shows what the service offers: its tools and its limits. */
import { count, element, find, size } from "./dom";
import { type Offer, service, type Tool } from "./service";
import { CITIES, demoTools, LATENCY_MS } from "./tools";

type Limit = keyof Offer["limits"];

const seconds = (value: number): string => `${count(value)} s`;
const LIMITS: Partial<Record<Limit, [title: string, write: (value: number) => string]>> = {
  cpu: ["CPU time", seconds],
  wall: ["Wall time", seconds],
  memory: ["Memory", size],
  output: ["Output", size],
  message: ["Message (source, displays)", size],
  files: ["Files", size],
  calls: ["Tool calls", count],
};

export function limitText(name: Limit): string {
  const value = service.offer?.limits[name];
  return (value === undefined ? undefined : LIMITS[name]?.[1](value)) ?? "any amount";
}

function toolItem({ name, signature, description }: Tool): HTMLElement {
  return element(
    "li",
    {},
    element("code", {}, name + (signature ?? "(…)")),
    element("span", { className: "faint" }, description ?? ""),
  );
}

function limitItem(title: string, value: string): HTMLElement {
  return element("div", {}, element("dt", { className: "faint" }, title), element("dd", {}, value));
}

export function showOffer(offer: Offer): void {
  find("demo-note", HTMLElement).textContent =
    `This page answers them after ${count(LATENCY_MS)} ms. They know ${CITIES}.`;
  find("demo-tools", HTMLElement).replaceChildren(...demoTools().map(toolItem));
  find("operator-tools", HTMLElement).replaceChildren(...offer.tools.map(toolItem));
  find("operator", HTMLElement).hidden = !offer.tools.length;
  find("limits", HTMLElement).replaceChildren(
    ...Object.entries(LIMITS).map(([name, [title]]) => limitItem(title, limitText(name as Limit))),
    limitItem("One upload", size(offer.max_body)),
  );
}
