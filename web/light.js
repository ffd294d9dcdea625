// The tool on Cast Shadow: the shadow's tip, the contact points and the horizon, over the last result.

import { clamp, nearest } from "./geometry.js";
import { after, executionId, isWired, read, upstream, upstreamFile, widgetOf, write } from "./graph.js";
import { fromFile, fromRun } from "./pictures.js";
import { lastRunOf, outputOf, sceneSource } from "./runs.js";
import { isPaste, PLACEMENT } from "./stack.js";
import { ARROWS, drawHandle, strokeVisibly } from "./stage.js";
import { inCutout, inScene, lightFor, restood, shadowOf, topOf } from "./sun.js";

const EDGE = 10; // handles stay this far inside the canvas
const STEP = 4; // of the tip, for an arrow key
const MAX_CONTACTS = 32;
const AS_READ = 0.5; // the softness that leaves `auto` as it is
const LOOKS = {
  tip: [8, "#ffd34d"],
  contact: [3.5, "#6fe3ff"],
  horizon: [7, "#fff", "↕"],
  add: [8, "#6fe3ff", "+"],
  reset: [8, "#fff", "↺"],
};

function parsed(text) {
  try {
    const { contacts, horizon } = JSON.parse(text);
    const sound = contacts?.length && contacts.every((point) => point.length === 2 && point.every(Number.isFinite));
    return { contacts: sound ? contacts : undefined, horizon: Number.isFinite(horizon) ? horizon : undefined };
  } catch {
    return {}; // empty, or half typed; a run says what is wrong with it
  }
}

/** Whether a subject has been placed differently since a run. */
function movedSince(node, run) {
  const pastes = [...upstream(node, "composite", (input) => input.name === "composite")].filter(isPaste);
  return pastes.some((each) => PLACEMENT.some((name) => !isWired(each, name) && read(each, name) !== run.prompt[executionId(each)]?.inputs[name]));
}

/** The file that each part of `ground` is about. */
function groundFiles(node) {
  const subject = upstreamFile(node, "composite", (input) => /^(composite|subject|images?)$/.test(input.name));
  return { contacts: subject?.file, horizon: sceneSource(node, "composite")?.image };
}

export function lightTool(node) {
  // `auto` would ignore an angle that the artist typed.
  for (const name of ["direction", "elevation"]) after(widgetOf(node, name), "callback", () => write(node, { light: "manual" }));

  // Points that were dragged for one picture are wrong for the next.
  after(widgetOf(node, "ground"), "beforeQueued", () => {
    const [now, then] = [groundFiles(node), node.properties.ground_files ?? {}];
    const stale = Object.keys(then).filter((part) => then[part] !== now[part]);
    if (stale.length) setGround({ ground: parsed(read(node, "ground")) }, Object.fromEntries(stale.map((part) => [part, undefined])));
  });

  function setGround(state, change) {
    const rounded = (_, value) => (typeof value === "number" ? Number(clamp(value, -4, 5).toFixed(3)) : value);
    const text = JSON.stringify({ ...state.ground, ...change }, rounded);
    write(node, { ground: text === "{}" ? "" : text });
    node.properties.ground_files = text === "{}" ? undefined : groundFiles(node);
  }

  /** The last run's shape under the widgets' values, and the handles on the canvas. */
  function layout({ state, view, canvas }) {
    const { shape } = outputOf(node);
    const zoom = view.width / state.scene.width;
    const shown = ({ x, y }) => ({ x: view.x + x * zoom, y: view.y + y * zoom });
    const meant = ({ x, y }) => ({ x: (x - view.x) / zoom, y: (y - view.y) / zoom });
    const contacts = state.ground.contacts ?? shape.contacts.map(([x, y]) => inCutout({ x, y }, shape.frame));
    const feet = contacts.map((point) => inScene(point, shape.frame));
    const rods = restood(shape.rods, shape.contacts.map(([x, y]) => ({ x, y })), feet);
    const wanted = state.ground.horizon === undefined ? shape.camera.horizon : state.ground.horizon * state.scene.height;
    const camera = { ...shape.camera, horizon: Math.min(wanted, ...rods.map((rod) => rod[3] - shape.cell / 2)) };
    const top = topOf(rods);
    const ground = [
      ...feet.map((foot, index) => ({ kind: "contact", index, ...shown(foot) })),
      { kind: "horizon", x: view.x, y: shown({ x: 0, y: camera.horizon }).y },
      ...(contacts.length < MAX_CONTACTS ? [{ kind: "add", x: canvas.width, y: 0 }] : []),
      ...(state.ground.contacts || state.ground.horizon !== undefined ? [{ kind: "reset", x: canvas.width, y: 3 * EDGE }] : []),
    ];
    const grips = [{ kind: "tip", ...shown(shadowOf(...top, state.light, camera)) }, ...(isWired(node, "ground") ? [] : ground)];
    for (const grip of grips) {
      Object.assign(grip, { x: clamp(grip.x, EDGE, canvas.width - EDGE), y: clamp(grip.y, EDGE, canvas.height - EDGE) });
    }
    // A sun that was read stays as hard as it was. A guess is too soft to show where its shadow is dragged.
    const kept = state.auto && { softness: Math.min(state.light.softness, AS_READ) };
    const aim = (point) => write(node, { ...kept, light: "manual", ...lightFor(top, meant(point), camera) });
    return { shape, zoom, shown, meant, contacts, rods, camera, top, grips, aim };
  }

  /** Until the next run: the bare scene, a flat shadow, and the subject. */
  function sketch(context, { state, view }, { shape, zoom, shown, rods, camera }) {
    context.save();
    context.beginPath();
    context.rect(view.x, view.y, view.width, view.height);
    context.clip();
    context.drawImage(state.bare.image, view.x, view.y, view.width, view.height);
    context.beginPath();
    for (const [x, y, ...rows] of rods) {
      for (const [index, row] of rows.entries()) {
        const point = shown(shadowOf(x, y, row, state.light, camera));
        context[index ? "lineTo" : "moveTo"](point.x, point.y + index / 100); // a line of no length is not drawn
      }
    }
    Object.assign(context, { lineWidth: 1.5 * shape.cell * zoom, lineCap: "round", strokeStyle: "#0008" });
    context.filter = `blur(${0.7 + 3 * state.light.softness}px)`;
    context.stroke();
    context.filter = "none";
    const [left, top] = shape.corner;
    const corner = shown({ x: left, y: top });
    context.drawImage(state.subject.image, corner.x, corner.y, state.subject.width * zoom, state.subject.height * zoom);
    context.restore();
  }

  return {
    state() {
      const run = lastRunOf(node);
      if (!run?.shape) {
        const source = sceneSource(node, "composite");
        return { scene: source && fromFile(source), hint: "Run once to see the shadow and drag it", ready: false };
      }
      const auto = read(node, "light") === "auto";
      const value = (name) => (auto ? run.auto[name] : read(node, name, run));
      const light = { direction: value("direction"), elevation: value("elevation"), softness: value("softness") };
      const [scene, bare, subject] = [run.scene, run.bare, run.subject].map(fromRun);
      const ground = read(node, "ground", run);
      const changed = ground !== run.values.ground || Object.keys(light).some((name) => light[name] !== run.values[name]);
      const usage = auto ? `${run.reading} · drag the shadow's tip` : "Double-click to read the light from the scene";
      const ready = Boolean(scene.image && bare.image && subject.image);
      const stale = movedSince(node, run) ? "The subject has moved · run to draw it there" : changed && "A sketch · run to draw it";
      return { scene, bare, subject, light, auto, changed, ground: parsed(ground), ready, hint: stale || usage };
    },

    draw(context, frame) {
      if (!frame.state.ready) return;
      const parts = layout(frame);
      const { shown, camera, top, grips } = parts;
      if (frame.state.changed) sketch(context, frame, parts);
      const [head, horizon] = [shown({ x: top[0], y: top[1] }), shown({ x: 0, y: camera.horizon })];
      context.save();
      context.globalAlpha = 0.5;
      context.setLineDash([3, 5]);
      context.beginPath();
      context.moveTo(head.x, head.y);
      context.lineTo(grips[0].x, grips[0].y);
      context.moveTo(horizon.x, horizon.y);
      context.lineTo(horizon.x + frame.view.width, horizon.y);
      strokeVisibly(context);
      context.restore();
      for (const grip of grips) drawHandle(context, grip, ...LOOKS[grip.kind]);
      context.canvas.dataset.handles = JSON.stringify(grips); // for tests
    },

    grab(from, frame) {
      const { state } = frame;
      if (!state.ready) return { cursor: "default" };
      const { shape, meant, contacts, grips, aim } = layout(frame);
      const { kind = "tip", index = contacts.length } = nearest(grips, from, from.touch ? 18 : 9) ?? {};
      if (kind === "tip") return { cursor: "crosshair", drag: aim };
      if (kind === "reset") return { cursor: "pointer", click: () => write(node, { ground: "" }) };
      if (kind === "horizon") return { cursor: "ns-resize", drag: (to) => setGround(state, { horizon: meant(to).y / state.scene.height }) };
      return { cursor: "grab", drag: (to) => setGround(state, { contacts: contacts.toSpliced(index, 1, inCutout(meant(to), shape.frame)) }) };
    },

    doubleClick(point, frame) {
      const { contacts, grips = [] } = frame.state.ready ? layout(frame) : {};
      const { kind, index } = nearest(grips, point, 9) ?? {};
      if (kind === "contact") setGround(frame.state, { contacts: contacts.length > 1 ? contacts.toSpliced(index, 1) : undefined });
      else if (!kind || kind === "tip") write(node, { light: "auto", ...(frame.state.auto === false && { softness: AS_READ }) });
    },

    key(event, frame) {
      if (!ARROWS[event.key] || !frame.state.ready) return false;
      const { grips, aim } = layout(frame);
      const [x, y] = ARROWS[event.key];
      aim({ x: grips[0].x + STEP * x, y: grips[0].y + STEP * y });
      return true;
    },
  };
}
