// The candidates on Pick Best, side by side and the best first. A click chooses one.

import { choose, element, pressable, viewUrl } from "./elements.js";
import { read } from "./graph.js";
import { addPanel } from "./panel.js";

const CHOSEN = "#6fe08a";

function card(node, { place, picture, scores, reasons }, best, choice) {
  const chosen = choice ? choice === place : best;
  const button = element(
    "button",
    `padding:3px;border:2px solid ${chosen ? CHOSEN : "transparent"};border-radius:6px;background:#1b1b1f;` +
      "color:#b4b4bc;font:11px sans-serif;cursor:pointer;display:flex;flex-direction:column;gap:2px;min-width:0",
    { type: "button", ariaPressed: String(chosen), ariaLabel: `Candidate ${place}` },
    element("img", "width:100%;aspect-ratio:1;object-fit:contain", { src: viewUrl(picture), alt: "", draggable: false }),
    element("b", "color:#eee", {}, `${place}${best ? " · best" : ""}${chosen && !best ? " · your choice" : ""}`),
    scores,
    ...reasons.map((reason) => element("span", "color:#ffb84d", {}, reason)),
  );
  // 0 goes on following the best when the seed changes.
  return pressable(button, () => choose(node, { choice: best ? 0 : place }));
}

export function addCandidates(node) {
  addPanel(node, "ranking", { getMinHeight: () => 240 }, (run) => read(node, "choice", run), (run, choice) => {
    const cards = run?.candidates.map((each, rank) => card(node, each, rank === 0, choice)) ?? [];
    const hint = run ? "Click another and run again. They are not painted again." : "The candidates show here after a run";
    const grid = "display:grid;grid-template-columns:repeat(auto-fit,minmax(150px,1fr));gap:4px";
    return [element("div", grid, {}, ...cards), element("div", "text-align:center;padding:4px", {}, hint)];
  });
  node.setSize([440, 700]); // a saved workflow then puts its own size back
}
