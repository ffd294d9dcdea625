// Reading a node's values, and finding the pictures upstream of it.

import { clamp } from "./geometry.js";

const [MUTED, BYPASSED] = [2, 4]; // a node's modes

export const widgetOf = (node, name) => node.widgets?.find((widget) => widget.name === name);
const inputOf = (node, name) => node.inputs?.find((input) => input.name === name);

export const isWired = (node, name) => inputOf(node, name)?.link != null;

/** A widget's value; or, if it is wired, the value that comes in, as far as that is known. */
export function read(node, name, lastRun) {
  if (!isWired(node, name)) return widgetOf(node, name)?.value;
  const source = origin(node.graph, inputOf(node, name).link);
  const primitive = source?.type.startsWith("Primitive") ? widgetOf(source, "value") : undefined;
  return primitive?.value ?? lastRun?.values[name] ?? widgetOf(node, name)?.value;
}

/** Set widgets, within their ranges. A wired one is left alone. */
export function write(node, values) {
  for (const [name, given] of Object.entries(values)) {
    const widget = widgetOf(node, name);
    if (!widget || isWired(node, name)) continue;
    const { min, max, precision = 4 } = widget.options;
    widget.value = typeof given === "number" ? Number(clamp(given, min, max).toFixed(precision)) : given;
    widget.callback?.(widget.value);
  }
  node.setDirtyCanvas(true);
}

/** Run `action` after whatever a node's or a widget's hook does already. */
export function after(owner, hook, action) {
  const before = owner[hook];
  owner[hook] = function (...given) {
    before?.apply(this, given);
    action(...given);
  };
}

/** Every node of a workflow, in its subgraphs too. */
export const allNodes = (graph) => (graph ? [graph.rootGraph, ...graph.rootGraph.subgraphs.values()].flatMap((each) => each.nodes) : []);

const outerNode = (graph) => (graph && graph !== graph.rootGraph ? allNodes(graph).find((node) => node.subgraph === graph) : undefined);

/** A node's id in a prompt. */
export function executionId(node) {
  const outer = outerNode(node.graph);
  return outer ? `${executionId(outer)}:${node.id}` : String(node.id);
}

/** The node that feeds a link, through reroutes and bypassed nodes, and into or out of subgraphs. */
function origin(graph, linkId) {
  const link = graph?.getLink(linkId);
  if (!link) return undefined;
  if (link.origin_id === graph.inputNode?.id) {
    const outer = outerNode(graph);
    return origin(outer?.graph, outer?.inputs[link.origin_slot]?.link);
  }
  const node = graph.getNodeById(link.origin_id);
  if (node?.mode === MUTED) return undefined;
  if (node?.mode === BYPASSED) {
    const passed = [node.inputs[link.origin_slot], ...node.inputs].find((input) => input?.type === node.outputs[link.origin_slot].type);
    return origin(graph, passed?.link);
  }
  if (node?.subgraph) return origin(node.subgraph, node.subgraph.outputs[link.origin_slot]?.linkIds[0]);
  return node?.type === "Reroute" ? origin(graph, node.inputs[0].link) : node;
}

/** What a loader reads: a file's name, or a folder and a slash. `valueOf` gives its inputs by name. */
export function fileIn(kind, valueOf) {
  const folder = kind === "MagicInsertLoadPictures";
  const name = folder || /^(LoadImage|MagicInsertLoadPicture$)/.test(kind) ? valueOf(folder ? "folder" : "image") : undefined;
  if (typeof name !== "string") return undefined;
  return folder ? `${name.trim()}/` : name;
}

export const fileOf = (node) => fileIn(node?.type, (name) => (isWired(node, name) ? undefined : widgetOf(node, name)?.value));

/** The loader that feeds an input with no node between them, and its file. */
export function loaderOf(node, name) {
  const source = origin(node.graph, inputOf(node, name)?.link);
  return fileOf(source) ? { node: source, file: fileOf(source) } : undefined;
}

/** The nodes upstream of an input, nearest first, along the inputs that `follow` accepts. */
export function* upstream(node, name, follow) {
  const queue = new Set([origin(node.graph, inputOf(node, name)?.link)]);
  for (const each of queue) {
    if (!each) continue;
    yield each;
    for (const input of each.inputs?.filter(follow) ?? []) queue.add(origin(each.graph, input.link));
  }
}

/** The file of the nearest loader upstream. `direct` says that no node changes the picture on the way. */
export function upstreamFile(node, name, follow) {
  const file = fileOf([...upstream(node, name, follow)].find(fileOf));
  return file ? { file, direct: !file.endsWith("/") && Boolean(loaderOf(node, name)) } : undefined;
}
