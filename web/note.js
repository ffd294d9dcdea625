// A few lines on a node that say what its last run did. A doubt is in amber.

import { watchRuns } from "./runs.js";

const HEIGHT = 60;

export function addNote(node) {
  const element = document.createElement("div");
  element.setAttribute("role", "status");
  element.style.cssText = `font:12px sans-serif;white-space:pre-line;overflow:auto;min-height:${HEIGHT - 20}px`;
  const options = { getMinHeight: () => HEIGHT, getMaxHeight: () => HEIGHT, hideOnZoom: false, serialize: false };
  node.addDOMWidget("note", "magic_insert_note", element, options).serialize = false;

  const lastRun = watchRuns(node);
  const show = () => {
    element.textContent = lastRun()?.note ?? "";
    element.style.color = lastRun()?.doubtful ? "#ffb84d" : "#b4b4bc";
  };
  const previous = node.onExecuted;
  node.onExecuted = function (output) {
    previous.call(this, output);
    show();
  };
  new IntersectionObserver(show).observe(element); // after an undo, which builds the node again
}
