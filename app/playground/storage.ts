/** What outlasts a reload. Each tab has its own; what is `lasting` is also where a new tab starts. */
import { announce } from "./dom";

const PREFIX = "isolet.";

export function recall<Value>(name: string): Value | undefined {
  try {
    const text = sessionStorage.getItem(PREFIX + name) ?? localStorage.getItem(PREFIX + name);
    return text === null ? undefined : (JSON.parse(text) as Value);
  } catch {
    return undefined;
  }
}

export function remember(name: string, value: unknown, lasting = false): void {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
    if (lasting) localStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    if (lasting)
      announce(
        "notice",
        "The browser cannot store the notebook, so a reload would lose your latest changes.",
      );
  }
}
