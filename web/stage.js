// A canvas in a node. A tool says what it shows and what the pointer does; the node's widgets hold all state.
//
// tool.state()                  everything that the picture depends on, with `scene`, `hint` and any `warning`
// tool.draw(context, frame)     frame is {state, view, canvas}, in CSS pixels at zoom 1
// tool.grab(point, frame)       {cursor, drag(point, event), release(event)} or {cursor, click()}
// tool.key(event, frame)        true if it used the key
// tool.doubleClick(point, frame)   optional
// tool.rightClick               true if the right button grabs too

import { app } from "../../scripts/app.js";
import { fit } from "./geometry.js";
import { addHolder } from "./holder.js";

const MARGIN = 12;
const HINT_HEIGHT = 18;
const TWO_LINES = 42;
const WARNING_STYLE =
  "position:absolute;inset:0 0 auto;padding:4px 8px;border-radius:6px 6px 0 0;background:#ffc857;color:#222;" +
  "font:11px/1.35 sans-serif;white-space:normal;overflow-wrap:anywhere;user-select:text";
const NO_SCENE = { width: 3, height: 2 };

export function addStage(node, label, tool) {
  const canvas = document.createElement("canvas");
  canvas.tabIndex = 0;
  canvas.setAttribute("aria-label", label);
  canvas.style.cssText = "position:absolute;inset:0;width:100%;height:100%;touch-action:none;border-radius:6px";
  const warning = document.createElement("div");
  warning.setAttribute("role", "status");
  warning.style.cssText = WARNING_STYLE;

  const frame = () => {
    const state = tool.state();
    if (warning.textContent !== (state.warning ?? "")) warning.textContent = state.warning ?? "";
    warning.style.display = state.warning ? "" : "none";
    const size = { width: canvas.clientWidth, height: canvas.clientHeight - HINT_HEIGHT };
    // The picture moves only for a warning of more than two lines, so that it holds still between clicks.
    const top = warning.offsetHeight > TWO_LINES ? warning.offsetHeight : 0;
    const view = fit(state.scene?.image ? state.scene : NO_SCENE, { ...size, height: size.height - top }, MARGIN);
    warning.style.pointerEvents = top ? "" : "none";
    return { state, canvas: size, view: { ...view, y: view.y + top } };
  };
  addHolder(node, "stage", { getMinHeight: () => 220 }, [canvas, warning], redrawer(canvas, frame, tool));
  listen(canvas, frame, tool);
}

/** A function that redraws the canvas if the state has changed. */
function redrawer(canvas, frame, tool) {
  let drawn;
  return () => {
    const current = frame();
    const zoom = Math.min(3, (devicePixelRatio * canvas.getBoundingClientRect().width) / canvas.clientWidth);
    const signature = JSON.stringify([current, zoom.toFixed(1)], (key, value) => (key === "image" ? value.dataset.key : value));
    if (signature === drawn || !(current.view.width > 0)) return;
    drawn = signature;
    paint(canvas, current, zoom, tool);
  };
}

function paint(canvas, frame, zoom, tool) {
  const { view, state } = frame;
  canvas.width = Math.round(canvas.clientWidth * zoom);
  canvas.height = Math.round(canvas.clientHeight * zoom);
  const context = canvas.getContext("2d");
  context.scale(zoom, zoom);
  context.fillStyle = "#1b1b1f";
  context.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.fillStyle = "#3a3a42";
  context.fillRect(view.x, view.y, view.width, view.height);
  if (state.scene?.image) context.drawImage(state.scene.image, view.x, view.y, view.width, view.height);
  tool.draw(context, frame);
  context.fillStyle = "#b4b4bc";
  context.font = "11px sans-serif";
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.fillText(state.hint, frame.canvas.width / 2, frame.canvas.height + 5, frame.canvas.width - MARGIN);
  canvas.dataset.view = JSON.stringify({ ...view, ready: state.ready }); // for tests
}

function listen(canvas, frame, tool) {
  const pointOf = (event) => {
    const box = canvas.getBoundingClientRect();
    const scale = canvas.clientWidth / box.width; // the graph may be zoomed
    return { x: (event.clientX - box.left) * scale, y: (event.clientY - box.top) * scale, touch: event.pointerType === "touch" };
  };
  const oneUndoStep = (change) => {
    app.canvas.emitBeforeChange();
    change();
    app.canvas.emitAfterChange();
  };
  let held;

  canvas.addEventListener("pointerdown", (event) => {
    if (held || !(event.button === 0 || (event.button === 2 && tool.rightClick))) return;
    event.stopPropagation();
    canvas.focus({ preventScroll: true });
    canvas.setPointerCapture(event.pointerId);
    held = { pointer: event.pointerId, ...tool.grab(pointOf(event), frame()) };
    app.canvas.emitBeforeChange();
    held.click?.();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!held) canvas.style.cursor = tool.grab(pointOf(event), frame()).cursor;
    else if (held.pointer === event.pointerId) held.drag?.(pointOf(event), event);
  });
  for (const ending of ["pointerup", "lostpointercapture"]) {
    canvas.addEventListener(ending, (event) => {
      if (held?.pointer !== event.pointerId) return;
      held.release?.(event);
      held = undefined;
      app.canvas.emitAfterChange();
    });
  }
  canvas.addEventListener("contextmenu", (event) => {
    if (!tool.rightClick) return;
    event.preventDefault();
    event.stopPropagation();
  });
  canvas.addEventListener("dblclick", (event) => {
    event.stopPropagation();
    oneUndoStep(() => tool.doubleClick?.(pointOf(event), frame()));
  });
  canvas.addEventListener("keydown", (event) => {
    // The frontend records an undo step after each key by itself.
    if (event.ctrlKey || event.metaKey || event.altKey || !tool.key(event, frame())) return;
    event.preventDefault();
    event.stopPropagation();
  });
}

/** A round handle, with a symbol on it if given. */
export function drawHandle(context, { x, y }, radius, colour, symbol = "") {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.strokeStyle = "#000a";
  context.lineWidth = 1;
  context.fill();
  context.stroke();
  context.fillStyle = "#222";
  context.font = "12px sans-serif";
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.fillText(symbol, x, y + 0.5);
}

/** Stroke the current path so that it shows on any picture. */
export function strokeVisibly(context) {
  for (const [colour, width] of [["#0007", 3], ["#fff", 1]]) {
    context.strokeStyle = colour;
    context.lineWidth = width;
    context.stroke();
  }
}

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
