// What the panels are made of.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { write } from "./graph.js";

export function element(tag, style, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.style.cssText = style;
  made.append(...children);
  return made;
}

/** A press on it does not drag the node. */
export function pressable(control, action, event = "click") {
  control.addEventListener("pointerdown", (press) => press.stopPropagation());
  control.addEventListener(event, action);
  return control;
}

/** Set widgets, as one step of Undo. */
export function choose(node, values) {
  app.canvas.emitBeforeChange();
  write(node, values);
  app.canvas.emitAfterChange();
}

export const viewUrl = ({ filename, subfolder, type }) => api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`);
