/** The session's files: the list, uploads and downloads. */
import { announce, button, count, download, element, find, onClick, size } from "./dom";
import { ask, messageOf, overNetwork, send, service, Silence } from "./service";
import { session } from "./session";

const ROWS_MAX = 200;
const list = find("files", HTMLElement);

function pathOf(sessionPath: string, name: string): string {
  return `${sessionPath}/files/${encodeURIComponent(name)}`;
}

function report(name: string, what: string): (error: unknown) => void {
  return (error) =>
    announce(
      "notice",
      `${name} ${error instanceof Silence ? "may not have been" : "was not"} ${what}. ${messageOf(error)}`,
    );
}

/** A change to a file is a turn too. */
async function change(path: string, method: string, name: string, body?: Blob): Promise<void> {
  await send(method, pathOf(path, name), { body }).catch((error: unknown) => {
    if (error instanceof Silence) session.noteTurn("perhaps");
    throw error;
  });
  session.noteTurn(true);
  await listFiles(path);
}

function row([name, bytes]: [string, number]): HTMLElement {
  const save = (): Promise<void> =>
    session
      .visit(async (path) => {
        const response = await send("GET", pathOf(path, name));
        download(name.slice(name.lastIndexOf("/") + 1), await overNetwork(response.blob()));
      })
      .catch(report(name, "downloaded"));
  const remove = (): unknown =>
    confirm(`Delete ${name}?`) &&
    session.visit((path) => change(path, "DELETE", name)).catch(report(name, "deleted"));
  const link = Object.assign(button("plain", name, save), { title: "Download" });
  const cross = Object.assign(button("plain", "×", remove), { ariaLabel: `Delete ${name}` });
  return element("li", {}, link, element("span", { className: "faint" }, size(bytes)), cross);
}

export function showFiles(sizes: Record<string, number>): void {
  const files = Object.entries(sizes).sort(([one], [other]) => one.localeCompare(other));
  list.replaceChildren(...files.slice(0, ROWS_MAX).map(row));
  if (files.length > ROWS_MAX)
    list.append(element("li", { className: "faint" }, `and ${count(files.length - ROWS_MAX)} more`));
}

export async function listFiles(path: string): Promise<void> {
  try {
    showFiles((await ask<{ files: Record<string, number> }>("GET", `${path}/files`)).files);
  } catch (error) {
    list.replaceChildren(
      element("li", { className: "faint" }, `They cannot be listed now. ${messageOf(error)}`),
    );
  }
}

/** It is read first, since the browser would report a folder or a vanished file as a broken connection. */
async function upload(file: File): Promise<void> {
  const most = service.offer?.max_body ?? Infinity;
  if (file.size > most)
    throw new Error(`It has ${size(file.size)}, and the limit of an upload is ${size(most)}.`);
  await session.use(async (path) => {
    const content = await file.arrayBuffer().catch(() => {
      throw new Error("It cannot be read. If it is a folder, drop the files that are in it.");
    });
    await change(path, "PUT", file.name, new Blob([content]));
  });
}

async function uploadAll(files: File[]): Promise<void> {
  if (!files.length) return;
  const before = [...list.querySelectorAll("[title]")].map((link) => link.textContent);
  announce("notice", "Adding the files, after any cell that is running…");
  const outcomes = await Promise.allSettled(files.map(upload));
  const lines = outcomes.map((outcome, index) => {
    const name = files[index]?.name ?? "";
    if (outcome.status === "fulfilled") return `${before.includes(name) ? "Replaced" : "Added"} ${name}.`;
    return `${name} ${outcome.reason instanceof Silence ? "may not have been" : "was not"} added. ${messageOf(outcome.reason)}`;
  });
  const failures = lines.filter((_, index) => outcomes[index]?.status === "rejected");
  const added = lines.length - failures.length;
  if (lines.length)
    announce(
      "notice",
      (lines.length > 3
        ? [`Added ${count(added)} of ${count(lines.length)} files.`, ...failures.slice(0, 3)]
        : lines
      ).join(" "),
    );
}

export function takeFiles(): void {
  const chooser = find("upload", HTMLInputElement);
  const carriesFiles = (event: DragEvent): boolean => {
    const carries = event.dataTransfer?.types.includes("Files") ?? false;
    document.body.classList.toggle("dropping", carries && event.type === "dragover");
    if (carries) event.preventDefault();
    return carries;
  };
  const drop = (event: DragEvent): void => {
    if (!carriesFiles(event)) return;
    event.stopPropagation(); // an editor would paste the file
    void uploadAll([...(event.dataTransfer?.files ?? [])]);
  };
  addEventListener("dragover", carriesFiles, true);
  addEventListener("dragleave", carriesFiles, true);
  addEventListener("drop", drop, true);
  onClick(find("choose-files", HTMLElement), () => chooser.click());
  chooser.onchange = () => {
    void uploadAll([...(chooser.files ?? [])]);
    chooser.value = "";
  };
}
