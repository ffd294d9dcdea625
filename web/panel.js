// Ordinary page elements in a node, made from its last run.

import { addHolder } from "./holder.js";
import { outputOf } from "./runs.js";

/** `build(run, state)` gives the elements. It is called again when the run or `stateOf(run)` changes. */
export function addPanel(node, name, heights, stateOf, build) {
  const content = document.createElement("div");
  content.style.cssText = "position:absolute;inset:0;overflow:auto;font:12px sans-serif;color:#b4b4bc";
  let shown;
  addHolder(node, name, heights, [content], () => {
    const now = [outputOf(node), stateOf(outputOf(node))];
    if (shown?.every((each, index) => each === now[index])) return;
    shown = now;
    content.replaceChildren(...build(...now));
  });
}
