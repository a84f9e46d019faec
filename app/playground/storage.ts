/** What outlasts a reload. Each tab has its own; what is `lasting` is also where a new tab starts. */
import { announce } from "./dom";

const PREFIX = "isolet.";

function read<Value>(storage: () => Storage, name: string): Value | undefined {
  try {
    return (JSON.parse(storage().getItem(PREFIX + name) ?? "null") as Value | null) ?? undefined;
  } catch {
    return undefined;
  }
}

export function recallLasting<Value>(name: string): Value | undefined {
  return read(() => localStorage, name);
}

export function recall<Value>(name: string): Value | undefined {
  return read<Value>(() => sessionStorage, name) ?? recallLasting(name);
}

export function onChangeElsewhere(name: string, act: () => void): void {
  addEventListener("storage", ({ key }) => key === PREFIX + name && act());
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
