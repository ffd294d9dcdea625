// What each node showed in its last run. Kept outside the node, since undo builds every node again.

import { upstreamFile } from "./graph.js";
import { fromFile, fromRun } from "./pictures.js";

const runs = new Map();
const keyOf = (node) => `${node.graph?.id}/${node.id}`;

export const lastRunOf = (node) => runs.get(keyOf(node));

/** Returns a function that gives the last run. `sources` names what the run was made from. */
export function watchRuns(node, sources = () => ({})) {
  const previous = node.onExecuted;
  node.onExecuted = function (output) {
    previous?.call(this, output);
    if (output?.magic_insert) runs.set(keyOf(node), { ...output.magic_insert[0], sources: sources() });
  };
  return () => lastRunOf(node);
}

/** The query for the file that stands for a node's scene until a run gives the real one. */
export function sceneSource(node) {
  const scene = upstreamFile(node, "scene", (input) => /^(scene|composite|images?)$/.test(input.name));
  return scene && { image: scene.file };
}

/** The picture `name` of the last run, unless its source has changed since; otherwise that source. */
export function currentPicture(run, name, source) {
  const real = run?.[name] && JSON.stringify(run.sources[name]) === JSON.stringify(source) ? fromRun(run[name]) : undefined;
  return real?.image || !source ? real : fromFile(source);
}
