/** The list of cells. Every change to it is stored at once. */
import { Cell, type CellHost } from "./cell";
import { announce, button, find } from "./dom";
import { onChangeElsewhere, recall, recallLasting, remember } from "./storage";
import type { Program } from "./turn";

export class Notebook implements CellHost {
  readonly cells: Cell[] = [];
  private readonly node = find("cells", HTMLElement);
  private readonly removed: { cell: Cell; place: number }[] = [];

  constructor(first: string[]) {
    const programs = recall<Program[]>("cells") ?? first.map((source) => ({ source, inputs: "" }));
    for (const program of programs) this.insert(new Cell(program, this), this.cells.length);
    onChangeElsewhere("cells", () => this.offerOthers());
  }

  private offerOthers(): void {
    const others = recallLasting<Program[]>("cells") ?? [];
    const add = button("plain", "Add its cells here", () => {
      const lacking = others.filter(
        ({ source }) => !this.cells.some(({ program }) => program.source === source),
      );
      for (const program of lacking) this.insert(new Cell(program, this), this.cells.length);
      this.changed();
    });
    announce(
      "notice",
      "Another tab has changed its notebook. Once both are closed, only the one that you edited last is kept. ",
      add,
    );
  }

  append(sources: string[]): void {
    const added = sources.map((source) => new Cell({ source, inputs: "" }, this));
    for (const cell of added) this.insert(cell, this.cells.length);
    this.changed();
    added[0]?.focus();
  }

  changed(): void {
    remember(
      "cells",
      this.cells.map(({ program }) => program),
      true,
    );
  }

  goOnFrom(cell: Cell): void {
    const next = this.cells[this.cells.indexOf(cell) + 1];
    if (next) next.focus();
    else this.append([""]);
  }

  remove(cell: Cell): void {
    const place = this.cells.indexOf(cell);
    cell.stop();
    cell.node.remove();
    this.cells.splice(place, 1);
    this.removed.push({ cell, place });
    (this.cells[place] ?? this.cells.at(-1))?.node.focus({ preventScroll: true });
    this.changed();
    this.offerUndo();
  }

  interrupted(): void {
    for (const cell of this.cells) cell.skipIfWaiting();
  }

  noteEndOfSession(): void {
    for (const cell of [...this.cells, ...this.removed.map((each) => each.cell)]) cell.noteEndOfSession();
  }

  private insert(cell: Cell, place: number): void {
    this.node.insertBefore(cell.node, this.cells[place]?.node ?? null);
    this.cells.splice(place, 0, cell);
  }

  private offerUndo(): void {
    const undo = button("undo plain", "Undo", () => {
      const last = this.removed.pop();
      if (last) this.insert(last.cell, last.place);
      this.changed();
      this.offerUndo();
    });
    if (this.removed.length)
      announce("notice", "A cell was removed. What it did to the session stays. ", undo);
    else find("notice", HTMLElement).hidden = true;
  }
}
