// The tool on Select Subject and Select Foreground: click to add, right-click to remove, drag a box.

import { distance, nearest } from "./geometry.js";
import { read, write } from "./graph.js";
import { picksOn, withPicks } from "./picks.js";
import { fromRun } from "./pictures.js";
import { lastRunOf } from "./runs.js";
import { selectionOf, turnPage } from "./selection.js";
import { drawHandle, strokeVisibly } from "./stage.js";

const SLIP = 6; // pixels that the pointer may move in a click
const MARKS = { add: ["#6fe08a", "+"], remove: ["#ff8080", "−"] };
const USAGE = "Click adds · right or Alt click removes · drag a box";
const FOREGROUND_USAGE = "Click what stands in front · right or Alt click removes";

const toCanvas = ([x, y], view) => ({ x: view.x + x * view.width, y: view.y + y * view.height });
const toPicture = ({ x, y }, view) => [(x - view.x) / view.width, (y - view.y) / view.height];
const inPicture = (point) => point.every((share) => share >= 0 && share <= 1);

function boxBetween(from, to, view) {
  const [a, b] = [from, to].map((point) => toPicture(point, view).map((share) => Math.min(1, Math.max(0, share))));
  return [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])];
}

/** The other pictures of a list that the last run was unsure of. */
function otherDoubts(node, index) {
  const places = (lastRunOf(node)?.pictures ?? []).flatMap((each, place) => (each.doubtful && place !== index ? [place + 1] : []));
  return places.length ? `The last run was unsure of picture ${places.join(", ")}.` : undefined;
}

export function selectTool(node) {
  const usage = node.comfyClass === "MagicInsertSelectForeground" ? FOREGROUND_USAGE : USAGE;
  let drawing; // the box that is being dragged
  let outline; // the last one to have arrived, so that the picture does not flash between two

  function change({ state }, picks) {
    write(node, { picks: withPicks(read(node, "picks"), state.picture, picks, state.count > 1) });
  }

  /** The marks and the buttons, each with what a click on it does. */
  function controls(frame) {
    const { state, view, canvas } = frame;
    const marks = Object.entries(MARKS).flatMap(([kind, [colour, symbol]]) =>
      state.picks[kind].map((point) => ({
        ...toCanvas(point, view),
        radius: 6,
        colour,
        symbol,
        click: () => change(frame, { ...state.picks, [kind]: state.picks[kind].filter((each) => each !== point) }),
      })),
    );
    const button = (x, symbol, click) => ({ x, y: canvas.height - 16, radius: 10, colour: "#fff", symbol, click });
    const clear = state.text ? [button(canvas.width - 16, "✕", () => change(frame, {}))] : [];
    const pages = state.count > 1 ? [-1, 1].map((step) => button(30 + 14 * step, step < 0 ? "‹" : "›", () => turnPage(node, step, state.count))) : [];
    return [...marks, ...clear, ...pages];
  }

  return {
    rightClick: true,

    state() {
      const found = selectionOf(node) ?? {};
      const text = read(node, "picks") ?? "";
      const latest = found.outline && fromRun(found.outline);
      outline = latest?.image ? latest : latest && outline;
      const scene = found.scene && fromRun(found.scene);
      const page = found.count > 1 ? `${found.index + 1} of ${found.count} · ` : "";
      const hint = lastRunOf(node)?.clip ? "Followed as a clip · set batch if that is wrong · click to correct" : usage;
      return {
        scene,
        outline,
        drawing,
        text,
        picks: picksOn(text, found.picture),
        picture: found.picture,
        count: found.count,
        warning: found.error ?? (found.doubtful ? found.note : otherDoubts(node, found.index)),
        hint: page + (found.waiting ? "Looking at the picture…" : found.scene ? hint : "The picture shows here after a run"),
        ready: Boolean(scene?.image && !found.waiting && outline === latest),
      };
    },

    draw(context, frame) {
      const { state, view } = frame;
      if (state.outline?.image) context.drawImage(state.outline.image, view.x, view.y, view.width, view.height);
      const box = state.drawing ?? state.picks.box;
      if (box) {
        const [from, to] = [box.slice(0, 2), box.slice(2)].map((corner) => toCanvas(corner, view));
        context.beginPath();
        context.rect(from.x, from.y, to.x - from.x, to.y - from.y);
        strokeVisibly(context);
      }
      for (const each of controls(frame)) drawHandle(context, each, each.radius, each.colour, each.symbol);
    },

    grab(from, frame) {
      const { state, view } = frame;
      if (!state.picture) return { cursor: "default" };
      const control = nearest(controls(frame), from, from.touch ? 18 : 9);
      if (control) return { cursor: "pointer", click: control.click };
      return {
        cursor: "crosshair",
        drag(to) {
          if (drawing || distance(from, to) > SLIP) drawing = boxBetween(from, to, view);
        },
        release(event) {
          const [box, point] = [drawing, toPicture(from, view)];
          const kind = event.button === 2 || event.altKey ? "remove" : "add";
          drawing = undefined;
          if (event.type !== "pointerup") return;
          const wide = box && (box[2] - box[0]) * view.width > SLIP && (box[3] - box[1]) * view.height > SLIP;
          if (wide) change(frame, { ...state.picks, box });
          else if (!box && inPicture(point)) change(frame, { ...state.picks, [kind]: [...state.picks[kind], point] });
        },
      };
    },

    key(event, frame) {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step && frame.state.count > 1) turnPage(node, step, frame.state.count);
      else if (event.key === "Delete" || event.key === "Backspace") change(frame, {}); // and not the node
      else return false;
      return true;
    },
  };
}
