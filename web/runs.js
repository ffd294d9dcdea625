// What each node gave in its last run, and whether that still holds.
//
// A run is filed under the workflow and the inputs that were queued, since the artist may change either, or
// switch tab, before it ends. It is kept outside the node, since undo builds every node again.

import { api } from "../../scripts/api.js";
import { executionId, fileIn, fileOf, upstream, upstreamFile } from "./graph.js";
import { fromFile, fromRun } from "./pictures.js";

const runs = new Map();
let latest = {};

async function record({ detail }) {
  const { magic_insert: shown, files } = detail.output ?? {};
  if (!(shown || files)) return;
  if (latest.id !== detail.prompt_id) latest = { id: detail.prompt_id, queued: queuedAs(detail.prompt_id) };
  const [, , prompt, extra] = (await latest.queued) ?? [];
  const inputs = prompt?.[detail.node]?.inputs;
  if (!inputs) return;
  const sources = Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, filesBehind(prompt, value)]));
  runs.set(`${extra.extra_pnginfo?.workflow?.id}/${detail.node}`, { ...JSON.parse(shown?.[0] ?? "{}"), files, prompt, inputs, sources });
}

api.addEventListener("executed", record);
api.addEventListener("magic_insert.progress", record);
for (const ending of ["execution_interrupted", "execution_error"]) {
  api.addEventListener(ending, async () => {
    await latest.queued;
    for (const [key, run] of runs) if (run.running) runs.set(key, { ...run, running: false, note: `Stopped. ${run.note.split(",")[0]}` });
  });
}

/** The server's record of a run: its number, id, prompt and extra data. */
async function queuedAs(id) {
  const get = async (path) => (await api.fetchApi(path)).json();
  return (await get("/queue")).queue_running.find((entry) => entry[1] === id) ?? (await get(`/history/${id}`))[id]?.prompt;
}

/** The files of every loader upstream of a value in a prompt. */
function filesBehind(prompt, value) {
  const nodes = new Set([Array.isArray(value) ? prompt[value[0]] : undefined]);
  for (const node of nodes) {
    for (const link of Object.values(node?.inputs ?? {}).filter(Array.isArray)) nodes.add(prompt[link[0]]);
  }
  return [...nodes].map((node) => node && fileIn(node.class_type, (name) => node.inputs[name]));
}

export const keyOf = (node) => `${node.graph?.rootGraph.id}/${executionId(node)}`;

/** The last run, whatever has changed since. */
export const outputOf = (node) => runs.get(keyOf(node));

/** The last run, unless a loader upstream of these inputs, or else of any, now reads another file. */
export function lastRunOf(node, names = node.inputs.map((input) => input.name)) {
  const run = outputOf(node);
  const holds = (name) => [...upstream(node, name, () => true)].map(fileOf).every((file) => !file || run.sources[name]?.includes(file));
  return run && names.every(holds) ? run : undefined;
}

/** The query for the file that stands for a node's scene until a run gives the real one. */
export function sceneSource(node, name = "scene") {
  const scene = upstreamFile(node, name, (input) => /^(scene|composite|images?)$/.test(input.name));
  return scene && { image: scene.file };
}

/** A picture from a run, once it has arrived; otherwise the file that stands for it. */
export function currentPicture(described, source) {
  const real = described ? fromRun(described) : undefined;
  return real?.image || !source ? real : fromFile(source);
}

export const sceneOf = (node) => currentPicture(lastRunOf(node, ["scene"])?.scene, sceneSource(node));
