// The tool on Cast Shadow: a sun to drag over the last result.

import { dome, sunAngles, sunPoint } from "./geometry.js";
import { read, upstreamFile, write } from "./graph.js";
import { fromFile, fromRun } from "./pictures.js";
import { watchRuns } from "./runs.js";
import { ARROWS, drawHandle, strokeVisibly } from "./stage.js";

export function lightTool(node) {
  const lastRun = watchRuns(node);
  const set = (angles) => write(node, { light: "manual", ...angles });

  return {
    state() {
      const run = lastRun();
      const source = upstreamFile(node, "composite", (input) => /^(scene|composite)$/.test(input.name));
      const scene = run ? fromRun(run.scene) : source && fromFile({ image: source.file });
      const auto = read(node, "light") === "auto";
      const angle = (name) => (auto && run ? run.values[name] : read(node, name, run));
      return {
        scene,
        auto,
        light: { direction: angle("direction"), elevation: angle("elevation") },
        hint: auto ? "Light read from the scene · drag the sun to set it" : "Double-click to read the light from the scene",
        ready: Boolean(run && scene.image),
      };
    },

    draw(context, { state, view }) {
      const sky = dome(view);
      const sun = sunPoint(state.light, sky);
      context.globalAlpha = 0.55;
      context.beginPath();
      context.arc(sky.x, sky.y, sky.radius, 0, 2 * Math.PI);
      context.moveTo(sky.x, sky.y);
      context.lineTo(sun.x, sun.y);
      strokeVisibly(context);
      context.globalAlpha = 1;
      drawHandle(context, sun, 10, state.auto ? "#e8e8e8" : "#ffd34d", "☀");
    },

    grab: (_, { view }) => ({ cursor: "crosshair", drag: (to) => set(sunAngles(to, dome(view))) }),

    doubleClick: () => write(node, { light: "auto" }),

    key(event, { state, view }) {
      if (!ARROWS[event.key]) return false;
      const sky = dome(view);
      const sun = sunPoint(state.light, sky);
      const [x, y] = ARROWS[event.key].map((step) => (step * sky.radius) / 20);
      set(sunAngles({ x: sun.x + x, y: sun.y + y }, sky));
      return true;
    },
  };
}
