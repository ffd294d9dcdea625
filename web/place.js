// The tool on Deshadow Paste and Suggest Pose: move and scale the subject, and rotate and flip it if the node can.

import { drawFigure, inPlace, shapeOf } from "./figures.js";
import { dragged, handles, nearest } from "./geometry.js";
import { isWired, widgetOf, write } from "./graph.js";
import { lastRunOf } from "./runs.js";
import { PLACEMENT, stackOf } from "./stack.js";
import { ARROWS, drawHandle, strokeVisibly } from "./stage.js";

const GAP = 18;
const WIDGET_OF = { scale: "size", rotate: "rotation", flip: "flip" };
const CURSORS = { move: "move", scale: "nesw-resize", rotate: "grab", flip: "pointer" };
const SYMBOLS = { rotate: "↻", flip: "⇄" };

export function placeTool(node) {
  function layout({ state, view, canvas }) {
    const shape = shapeOf(state, view);
    return { shape, grips: handles(shape, canvas, GAP).filter(({ kind }) => !state.wired.includes(WIDGET_OF[kind]) && widgetOf(node, WIDGET_OF[kind])) };
  }

  const flip = ({ state }) => write(node, { flip: !state.placement.flip });

  return {
    state() {
      const { scene, figures } = stackOf(node);
      const { subject, placement, occlusion, depth } = figures.find((each) => each.own);
      const wired = PLACEMENT.filter((name) => isWired(node, name));
      const usage = wired.length ? `Wired in: ${wired.join(", ")}` : `Drag to move · a top corner resizes${widgetOf(node, "flip") ? " · F flips" : ""}`;
      const later = (occlusion?.later || depth?.later) && "Run once to see what hides the subject";
      const batch = lastRunOf(node)?.batch;
      const assumed = batch && `${batch} · set batch if that is wrong`;
      return {
        scene,
        subject,
        wired,
        figures,
        placement,
        warning: scene?.error ?? subject?.error,
        hint: subject?.waiting ? "Cutting out the subject…" : later || assumed || usage,
        ready: Boolean(scene?.image && (subject?.image || !widgetOf(node, "flip"))),
      };
    },

    draw(context, frame) {
      const { shape, grips } = layout(frame);
      for (const each of frame.state.figures) drawFigure(context, each, frame.view);
      inPlace(context, frame.state, frame.view, (box) => {
        context.beginPath();
        context.rect(...box);
        strokeVisibly(context);
      });
      drawHandle(context, shape.feet, 3, "#ffb84d");
      for (const grip of grips) drawHandle(context, grip, SYMBOLS[grip.kind] ? 8 : 5, "#fff", SYMBOLS[grip.kind]);
    },

    grab(from, frame) {
      const kind = nearest(layout(frame).grips, from, from.touch ? 20 : 11)?.kind ?? "move";
      const cursor = CURSORS[kind];
      if (kind === "flip") return { cursor, click: () => flip(frame) };
      return { cursor, drag: (to, event) => write(node, dragged(kind, frame.state.placement, from, to, frame.view, event.shiftKey)) };
    },

    doubleClick(point, frame) {
      const { shape, grips } = layout(frame);
      if (!nearest(grips, point, 20)) write(node, dragged("move", frame.state.placement, shape.feet, point, frame.view));
    },

    key(event, frame) {
      if (event.key.toLowerCase() === "f") {
        flip(frame);
        return true;
      }
      if (!ARROWS[event.key]) return false;
      const [x, y] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
      const pixels = frame.state.scene?.image ? frame.state.scene : { width: 1000, height: 1000 };
      write(node, dragged("move", frame.state.placement, { x: 0, y: 0 }, { x, y }, { ...pixels, x: 0, y: 0 }));
      return true;
    },
  };
}
