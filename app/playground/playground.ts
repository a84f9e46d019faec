/** Puts the page together, and has its toolbar. */
import { connect } from "./access";
import { announce, element, find, onClick } from "./dom";
import { EXAMPLES, FIRST } from "./examples";
import { listFiles, showFiles, takeFiles } from "./files";
import { Notebook } from "./notebook";
import { showOffer } from "./offer";
import type { Offer } from "./service";
import { session } from "./session";

const notebook = new Notebook(FIRST.cells);
const images = find("image", HTMLSelectElement);
const examples = find("example", HTMLSelectElement);
let keepingAlive: number | undefined;

async function restart(image: string): Promise<void> {
  const { id, turns } = session.known;
  if (id && turns !== 0 && !confirm("A new session starts without this one's variables and files. Go on?")) {
    images.value = session.known.image ?? "";
    return;
  }
  for (const cell of notebook.cells) cell.stop();
  await session.restart(image);
  announce("notice", `The next cell starts a new session, on the image ${image}.`);
}

function addExample(): void {
  const example = EXAMPLES[examples.value];
  examples.value = "";
  if (!example) return;
  notebook.append(example.cells);
  const needed = example.images;
  if (!needed || needed.includes(images.value)) return;
  const offered = needed.find((name) => [...images.options].some(({ value }) => value === name));
  const advice = offered
    ? `Choose ${offered} above.`
    : `The operator can offer it with --image ${needed[0] ?? ""}.`;
  announce("notice", `This example needs the image ${needed.join(" or ")}. ${advice}`);
}

function onConnected(offer: Offer): void {
  const { id, image } = session.known;
  const chosen = image && offer.images.includes(image) ? image : offer.image;
  showOffer(offer);
  images.replaceChildren(
    ...offer.images.map((name) => element("option", { value: name, selected: name === chosen }, name)),
  );
  if (chosen !== image) void session.restart(chosen);
  if (chosen !== image && image && id)
    announce("notice", `The service no longer offers the image ${image}, so the session has ended.`);
  const visit = (task: (path: string) => Promise<void>): void =>
    void session.visit(task).catch(() => undefined);
  visit(listFiles);
  clearInterval(keepingAlive);
  keepingAlive = window.setInterval(
    () => visit(() => Promise.resolve()),
    Math.min((offer.idle ?? Infinity) / 3, 30) * 1000,
  );
}

session.onEnded = () => {
  notebook.noteEndOfSession();
  showFiles({});
};
examples.append(
  element("option", { value: "" }, "Add an example…"),
  ...Object.keys(EXAMPLES).map((name) => element("option", {}, name)),
);
examples.onchange = addExample;
images.onchange = () => void restart(images.value);
onClick(find("new-session", HTMLElement), () => restart(images.value));
onClick(find("run-all", HTMLElement), () => notebook.cells.map((cell) => cell.run()));
onClick(find("add-cell", HTMLElement), () => notebook.append([""]));
takeFiles();
if (session.known.id) {
  const cut = " The reload cut a cell off: its turn was most likely undone, but its tools may have acted.";
  announce(
    "notice",
    "The session from before the reload goes on, with its variables and files.",
    session.known.isInTurn ? cut : "",
  );
  if (session.known.isInTurn) session.noteTurn("perhaps");
}
connect(onConnected);
