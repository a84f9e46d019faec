/** The token, and finding the service again after it has been silent. */
import { announce, find, sleep } from "./dom";
import { ask, messageOf, type Offer, Refusal, service } from "./service";
import { recall, remember } from "./storage";

const form = find("token-form", HTMLFormElement);
const field = find("token", HTMLInputElement);
const message = find("token-message", HTMLElement);

function askForToken(): void {
  message.textContent = service.token
    ? "The service did not accept that token."
    : "This service needs a token. Its operator can give you one.";
  form.hidden = false;
  field.focus();
  field.select();
}

/** `onConnected` is called whenever the service has been reached anew. */
export function connect(onConnected: (offer: Offer) => void): void {
  let isLooking = false;

  async function greet(): Promise<boolean> {
    try {
      service.offer = await ask<Offer>("GET", "v1/service");
    } catch (error) {
      const isFinal = error instanceof Refusal && error.status < 500 && error.status !== 429;
      if (!isFinal) void look();
      else if (error.status !== 401) announce("notice", messageOf(error));
      return isFinal;
    }
    form.hidden = true;
    remember("token", service.token);
    onConnected(service.offer);
    return true;
  }

  async function look(): Promise<void> {
    if (isLooking) return;
    isLooking = true;
    announce("connection", "The service cannot be reached. This page keeps trying.");
    do await sleep(1000);
    while (!(await greet()));
    announce("connection", "The service is back.");
    isLooking = false;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const token = field.value.trim();
    const stray = /[^!-~]/u.exec(token)?.[0];
    if (stray) {
      const code = (stray.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
      message.textContent = `A token has only visible ASCII characters, but this has “${stray}” (U+${code}). Copy it again.`;
      return;
    }
    service.token = token;
    void greet();
  };
  service.token = recall<string>("token") ?? "";
  service.onUnauthorized = askForToken;
  service.onSilence = () => void look();
  void greet();
}
