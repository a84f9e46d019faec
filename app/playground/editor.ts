/** The editor of a cell, which is CodeMirror. */
import { defaultKeymap, history, historyKeymap, indentLess, indentMore } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const COLOURS = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], color: "var(--keyword)" },
  { tag: [tags.string, tags.special(tags.string)], color: "var(--good)" },
  { tag: tags.number, color: "var(--warm)" },
  { tag: tags.comment, color: "var(--faint)" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], color: "var(--accent)" },
]);

const THEME = EditorView.theme({
  ".cm-scroller": { font: "var(--mono)", maxHeight: "70vh" },
  ".cm-content": { caretColor: "var(--text)", padding: "6px 0" },
  ".cm-gutters": { border: "0", borderRadius: "6px", background: "var(--page)", color: "var(--faint)" },
  "&.cm-focused": { outline: "2px solid var(--accent)" },
});

export interface EditorActions {
  changed: () => void;
  run: () => void;
  runAndGoOn: () => void;
}

export function editor(doc: string, actions: EditorActions): EditorView {
  const doing = (act: () => void) => (): boolean => {
    act();
    return true;
  };
  const keys = [
    { key: "Mod-Enter", run: doing(actions.run) },
    { key: "Ctrl-Enter", run: doing(actions.run) },
    { key: "Shift-Enter", run: doing(actions.runAndGoOn) },
    { key: "Tab", run: indentMore, shift: indentLess },
  ];
  return new EditorView({
    doc,
    extensions: [
      [python(), indentUnit.of("    "), indentOnInput(), bracketMatching(), history(), lineNumbers()],
      [THEME, syntaxHighlighting(COLOURS)],
      keymap.of([...keys, ...defaultKeymap, ...historyKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "Python" }),
      EditorView.updateListener.of((update) => {
        if (update.docChanged) actions.changed();
      }),
    ],
  });
}
