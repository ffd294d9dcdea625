// A template opens on its row of steps. ComfyUI would fit the whole graph, at a zoom too small to read.

import { app } from "../../scripts/app.js";
import { clamp } from "./geometry.js";

const [TOP, MARGIN] = [104, 10]; // in screen pixels; ComfyUI's own bars lie over the top
const STEPS_HEIGHT = 840;
const LEAST_ZOOM = 0.6; // below about this, ComfyUI draws no text on nodes

app.registerExtension({
  name: "MagicInsert.Templates",
  init() {
    const href = new URL("./templates.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  },
  afterConfigureGraph() {
    const width = app.rootGraph.extra.magic_insert_steps;
    if (!width) return;
    delete app.rootGraph.extra.magic_insert_steps; // once saved, a workflow keeps the artist's own view
    const { ds, canvas } = app.canvas;
    const free = (document.querySelector(".graph-canvas-panel") ?? canvas).getBoundingClientRect(); // between any side panels
    ds.scale = clamp(Math.min((free.width - 2 * MARGIN) / width, (canvas.clientHeight - TOP) / STEPS_HEIGHT), LEAST_ZOOM, 1);
    ds.offset = [(free.left - canvas.getBoundingClientRect().left + MARGIN) / ds.scale, TOP / ds.scale];
    app.canvas.setDirty(true, true);
  },
});
