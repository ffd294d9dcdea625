// The tool on Deshadow Paste and Suggest Pose: move and scale the subject, and rotate and flip it if the node can.

import { dragged, figure, handles, nearest } from "./geometry.js";
import { isWired, loaderOf, read, upstream, upstreamFile, widgetOf, write } from "./graph.js";
import { fromRun } from "./pictures.js";
import { currentPicture, sceneSource, watchRuns } from "./runs.js";
import { selectionOf } from "./selection.js";
import { ARROWS, drawHandle, strokeVisibly } from "./stage.js";

const GAP = 18;
const STAND_IN_ASPECT = 0.55;
const WIDGET_OF = { scale: "size", rotate: "rotation", flip: "flip" };
const CURSORS = { move: "move", scale: "nesw-resize", rotate: "grab", flip: "pointer" };
const SYMBOLS = { rotate: "↻", flip: "⇄" };

/** Queries for the files that stand for the scene and the subject until a run gives the real ones. */
function sourcesOf(node) {
  const subject = upstreamFile(node, "subject", (input) => !/^(scene|style|mask)$/.test(input.name));
  const alpha = subject?.direct && !isWired(node, "mask") ? {} : { alpha: 1 };
  return {
    scene: sceneSource(node),
    subject: subject && { image: subject.file, marks: subject.direct ? read(node, "mask_marks") : "auto", ...alpha },
  };
}

/** The cut-out of the Select Subject that gives the mask. Until a run, one further up stands for a painted subject. */
function selectedSubject(node, run) {
  const selects = (each) => each.comfyClass === "MagicInsertSelectSubject" && loaderOf(each, "image");
  const chain = [...upstream(node, "mask", (input) => !/^(scene|style)$/.test(input.name))];
  const select = chain.find(selects);
  if (!select || (select !== chain[0] && run)) return undefined;
  const { subject, error } = selectionOf(select);
  return subject ? fromRun(subject) : { error };
}

export function placeTool(node) {
  const lastRun = watchRuns(node, () => sourcesOf(node));

  function layout({ state, view, canvas }) {
    const aspect = state.subject?.image ? state.subject.width / state.subject.height : STAND_IN_ASPECT;
    const shape = figure(state.placement, aspect, view);
    return { shape, grips: handles(shape, canvas, GAP).filter(({ kind }) => !state.wired.includes(WIDGET_OF[kind]) && widgetOf(node, WIDGET_OF[kind])) };
  }

  const flip = ({ state }) => write(node, { flip: !state.placement.flip });

  return {
    state() {
      const sources = sourcesOf(node);
      const scene = currentPicture(lastRun(), "scene", sources.scene);
      const subject = selectedSubject(node, lastRun()) ?? currentPicture(lastRun(), "subject", sources.subject);
      const names = ["x", "y", "size", "rotation", "flip"];
      const wired = names.filter((name) => isWired(node, name));
      const usage = wired.length ? `Wired in: ${wired.join(", ")}` : `Drag to move · arrow keys nudge${widgetOf(node, "flip") ? " · F flips" : ""}`;
      return {
        scene,
        subject,
        wired,
        placement: Object.fromEntries(names.map((name) => [name, read(node, name, lastRun()) ?? 0])),
        warning: scene?.error ?? subject?.error,
        hint: usage,
        ready: Boolean(scene?.image && (subject?.image || !widgetOf(node, "flip"))),
      };
    },

    draw(context, frame) {
      const { shape, grips } = layout(frame);
      const box = [-shape.width / 2, -shape.height, shape.width, shape.height];
      context.save();
      context.translate(shape.feet.x, shape.feet.y);
      context.rotate(shape.angle);
      context.scale(frame.state.placement.flip ? -1 : 1, 1);
      context.fillStyle = "#fff4";
      if (frame.state.subject?.image) context.drawImage(frame.state.subject.image, ...box);
      else context.fillRect(...box);
      context.beginPath();
      context.rect(...box);
      strokeVisibly(context);
      context.restore();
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
