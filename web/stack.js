// The subjects that stand in one scene, and what hides each, read from the graph as it is now.

import { allNodes, isWired, loaderOf, read, upstream, upstreamFile } from "./graph.js";
import { fromFile, fromRun } from "./pictures.js";
import { currentPicture, lastRunOf, outputOf, sceneOf } from "./runs.js";
import { selectionOf } from "./selection.js";

export const PLACEMENT = ["x", "y", "size", "rotation", "flip"];
const RANKS = { behind: -1, "in front": 1 };

export const isPaste = (node) => node.comfyClass === "MagicInsertDeshadowPaste";

/** The pastes up to this one, first to last. One wired by `scene` alone lies over the rest, as on a flat picture. */
function chainTo(node) {
  const chain = [];
  for (let each = node; each && !chain.includes(each); ) {
    chain.unshift(each);
    each = [...upstream(each, isWired(each, "composite") ? "composite" : "scene", (input) => input.name === "composite")].find(isPaste);
  }
  return chain;
}

/** The cut-out of the Select Subject that gives the mask. Until a run, one further up stands for a painted subject. */
function selectedSubject(node, run) {
  const selects = (each) => each.comfyClass === "MagicInsertSelectSubject" && loaderOf(each, "image");
  const chain = [...upstream(node, "mask", (input) => !/^(scene|style)$/.test(input.name))];
  const select = chain.find(selects);
  const exact = select && select === chain[0] && loaderOf(select, "image").node === loaderOf(node, "subject")?.node;
  if (!select || (!exact && run)) return undefined;
  const { subject, error } = selectionOf(select);
  return subject ? fromRun(subject) : { error, waiting: !error };
}

function subjectOf(node) {
  const marks = read(node, "mask_marks");
  const last = lastRunOf(node, ["subject", "mask"]);
  const run = last?.inputs.mask_marks === marks || isWired(node, "mask_marks") ? last : undefined;
  const file = upstreamFile(node, "subject", (input) => !/^(scene|style|mask)$/.test(input.name));
  const alpha = file?.direct && !isWired(node, "mask") ? {} : { alpha: 1 };
  return selectedSubject(node, run) ?? currentPicture(run?.subject, file && { image: file.file, marks: file.direct ? marks : "auto", ...alpha });
}

/** A picture whose alpha is `occlusion`, or the rows of `depth`. `later` says that only a run can give it. */
function coverOf(node, name) {
  const [source] = upstream(node, name, () => false);
  const clicked = source?.comfyClass === "MagicInsertSelectForeground" && selectionOf(source)?.front;
  if (clicked) return fromRun(clicked);
  const loader = name === "occlusion" && loaderOf(node, name);
  if (loader) return fromFile({ image: loader.file, painted: 1 });
  const run = lastRunOf(node, [name]);
  if (!run?.inputs[name]) return { later: source?.comfyClass !== "MagicInsertSelectForeground" };
  return run[name] ? fromRun(run[name]) : undefined;
}

/** `scene`, and `figures` from the farthest to the nearest, in the order of `Composite.subjects`. */
export function stackOf(node) {
  const pastes = isPaste(node) ? allNodes(node.graph).filter((each) => isPaste(each) && !each.mode) : [];
  const chains = pastes.map(chainTo).filter((chain) => chain.includes(node));
  const chain = chains.sort((a, b) => b.length - a.length)[0] ?? [node];
  let before = { sheet: 0 };
  const figures = chain.map((each, turn) => {
    const shared = isWired(each, "composite") ? before : { sheet: before.sheet + 1 };
    const cover = (name) => (isWired(each, name) ? coverOf(each, name) : shared[name]);
    const placement = Object.fromEntries(PLACEMENT.map((name) => [name, read(each, name, outputOf(each)) ?? 0]));
    const [rank, subject, scaling] = [RANKS[read(each, "order")] ?? 0, subjectOf(each), read(each, "scaling")];
    const crisp = scaling === "auto" ? subject?.pixelArt : scaling === "pixel art";
    const [occlusion, depth] = ["occlusion", "depth"].map(cover);
    before = { own: each === node, subject, crisp, placement, occlusion, depth, sheet: shared.sheet, rank, turn: rank ? rank * turn : placement.y };
    return before;
  });
  return { scene: sceneOf(chain[0]), figures: figures.sort((a, b) => a.sheet - b.sheet || a.rank - b.rank || a.turn - b.turn) };
}
