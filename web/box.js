// The tool on MureStitch Multi-Ref: draw, move and resize the box.

import { boxCorners, draggedBox, nearest } from "./geometry.js";
import { isWired, read, write } from "./graph.js";
import { lastRunOf, outputOf, sceneOf } from "./runs.js";
import { ARROWS, drawHandle, strokeVisibly } from "./stage.js";

const EDGES = ["left", "top", "right", "bottom"];

export function boxTool(node) {
  return {
    state() {
      const picture = sceneOf(node);
      // A blank mask has no box, and leaves the widgets in charge.
      const masked = isWired(node, "box_mask") ? lastRunOf(node, ["box_mask"])?.masked : undefined;
      const edge = (name) => masked?.[name] ?? read(node, name, outputOf(node));
      const unsure = isWired(node, "box_mask") && !lastRunOf(node, ["box_mask"]);
      const usage = unsure ? "The box comes from box_mask, if that has one" : "Drag the box or a corner · drag elsewhere to draw a new one";
      return {
        scene: picture,
        box: Object.fromEntries(EDGES.map((name) => [name, edge(name)])),
        masked,
        warning: picture?.error,
        hint: masked ? "The box comes from box_mask" : usage,
        ready: Boolean(picture?.image),
      };
    },

    draw(context, { state, view }) {
      const corners = boxCorners(state.box, view);
      context.beginPath();
      context.rect(corners[0].x, corners[0].y, corners[3].x - corners[0].x, corners[3].y - corners[0].y);
      context.fillStyle = "#fff3";
      context.fill();
      strokeVisibly(context);
      for (const corner of corners) drawHandle(context, corner, 5, "#fff");
    },

    grab(from, { state, view }) {
      if (state.masked) return { cursor: "not-allowed" };
      const corners = boxCorners(state.box, view);
      const between = (axis) => (from[axis] - corners[0][axis]) * (from[axis] - corners[3][axis]) < 0;
      const corner = nearest(corners, from, from.touch ? 20 : 11);
      const edges = corner?.edges ?? (between("x") && between("y") ? EDGES : undefined);
      return {
        cursor: edges === EDGES ? "move" : "crosshair",
        drag: (to) => write(node, draggedBox(state.box, edges, from, to, view)),
      };
    },

    key(event, { state }) {
      if (!ARROWS[event.key] || state.masked) return false;
      const [x, y] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
      const pixels = state.scene?.image ? state.scene : { width: 1000, height: 1000 };
      write(node, draggedBox(state.box, EDGES, { x: 0, y: 0 }, { x, y }, pixels));
      return true;
    },
  };
}
