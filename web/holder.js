// A part of a node that is ours to draw in, and that leaves the graph's own gestures to the graph.

import { app } from "../../scripts/app.js";

const TYPE = "magic_insert_holder";
const MIDDLE_BUTTON = 1;

/** `eachFrame` is called while it is in sight. Widgets and links change in too many ways to hook each. */
export function addHolder(node, name, heights, children, eachFrame) {
  const holder = document.createElement("div");
  holder.style.cssText = `position:relative;min-height:${heights.getMinHeight() - 20}px`;
  holder.className = TYPE;
  holder.append(...children);
  // The properties panel would list it as an empty row, and give it that row's width for good.
  const options = { ...heights, hideOnZoom: false, hideInPanel: true, serialize: false };
  node.addDOMWidget(name, TYPE, holder, options).serialize = false;

  let request;
  const tick = () => {
    request = requestAnimationFrame(tick);
    handOver(node, holder);
    eachFrame();
  };
  new IntersectionObserver((entries) => {
    cancelAnimationFrame(request);
    if (entries.at(-1).isIntersecting) tick();
  }).observe(holder);
  passGestures(holder);
}

/** Undo builds every node again, but a Vue node with the same id keeps showing the old node's element. */
function handOver(node, holder) {
  const heir = app.canvas.graph?.getNodeById(node.id);
  const element = heir?.widgets?.find((widget) => widget.type === TYPE)?.element;
  if (heir !== node && element && !element.isConnected) holder.replaceWith(element);
}

// The graph hears Space only while it has the focus, which a click on a node takes from it.
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest?.("input, textarea, button, [contenteditable]");
  if (event.key !== " " || !event.isTrusted || typing || !document.querySelector(`.${TYPE}:is(:hover, :focus-within)`)) return;
  event.preventDefault();
  app.canvas.canvas.dispatchEvent(new KeyboardEvent("keydown", event));
});

/** Without this the graph would stop panning and zooming whenever the pointer is over it. */
function passGestures(holder) {
  const pass = (type, wanted) => {
    const forward = (event) => {
      if (!wanted(event)) return;
      event.preventDefault();
      event.stopPropagation();
      app.canvas.canvas.dispatchEvent(new event.constructor(type, event));
    };
    holder.addEventListener(type, forward, { capture: true, passive: false });
  };
  pass("wheel", ({ target }) => ![...holder.children].some((child) => child.contains(target) && child.scrollHeight > child.clientHeight));
  // The graph captures the pointer, so the rest of the drag goes straight to it. Space makes it read-only.
  pass("pointerdown", (event) => event.button === MIDDLE_BUTTON || app.canvas.read_only);
}
