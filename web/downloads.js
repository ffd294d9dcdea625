// A button in the top bar that fetches the models which the open workflow lacks.
// The downloads run in the server (`nodes/download_routes.py`), so a reload only has to ask again.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { downloadsDialog, isActive, sizeText, totals } from "./downloads_dialog.js";

const TICK_MS = 500;
const BUTTON = "magic-insert-downloads";
const RUNS = 0; // a node's mode, when it is neither muted nor bypassed

let models = []; // the server's last answer
let asked = 0; // counts requests, so that a late answer does not replace a newer one
let waiting = false;
let shown = ""; // the models in use when the button was last drawn
let refreshed = Promise.resolve();
let dialog;

/** The node classes and the combo values that a run of this graph would use. */
function* namesIn(graph) {
  for (const node of graph?.nodes ?? []) {
    if ((node.mode ?? RUNS) !== RUNS) continue;
    yield node.comfyClass;
    for (const widget of node.widgets ?? []) {
      const wired = node.inputs?.some((input) => input.widget?.name === widget.name && input.link != null);
      if (widget.type === "combo" && !wired) yield widget.value;
    }
    yield* namesIn(node.subgraph);
  }
}

function usedModels() {
  const names = new Set(namesIn(app.rootGraph));
  return models.filter((model) => [model.name, ...model.nodes].some((name) => names.has(name)));
}

const usedKey = () => usedModels().map((model) => model.name).join();

function show() {
  shown = usedKey();
  const lacking = usedModels().filter((model) => model.missing);
  const active = models.filter(isActive);
  const { done, size } = totals(active.length ? active : lacking);
  let label = `Download models (${sizeText(size)})`;
  if (active.length) label = `Downloading, ${sizeText(size - done)} left`;
  else if (lacking.some((model) => model.job?.error)) label = "A download failed";
  // The frontend draws the button, and offers no way to change it but CSS.
  const style = document.documentElement.style;
  style.setProperty(`--${BUTTON}-label`, JSON.stringify(label));
  style.setProperty(`--${BUTTON}-display`, lacking.length || active.length ? "inline-flex" : "none");
  dialog?.update(models, new Set([...lacking, ...active].map((model) => model.name)));
}

/** Read the models' state, after posting `body` to `action` if one is given. */
async function ask(action, body) {
  const turn = ++asked;
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let answer;
  waiting = true;
  try {
    const reply = await (action ? api.fetchApi(`/magic-insert/models/${action}`, post) : api.fetchApi("/magic-insert/models"));
    if (!reply.ok) throw new Error(await reply.text());
    answer = await reply.json();
    dialog?.warn("");
  } catch (error) {
    dialog?.warn(`ComfyUI did not answer: ${error.message}`);
  }
  if (turn !== asked) return;
  waiting = false;
  if (!answer) return;
  const lacked = new Set(models.filter((model) => model.missing).map((model) => model.name));
  models = answer;
  show();
  if (models.some((model) => !model.missing && lacked.has(model.name))) {
    window.dispatchEvent(new Event("magic-insert:models"));
    // In turn, since the frontend skips a search for missing models while another is under way.
    const refresh = () => app.extensionManager.command.execute("Comfy.RefreshNodeDefinitions");
    refreshed = refreshed.then(refresh, refresh);
  }
}

// The frontend has no one event for every edit of a graph, and walking it is quick.
function tick() {
  const changed = usedKey() !== shown;
  if (changed) show();
  if (changed || (models.some(isActive) && !waiting)) ask();
}

/** Show what the open workflow lacks. Nothing is fetched until the user agrees there. */
export function openDownloads() {
  dialog ??= downloadsDialog({ start: (names) => ask("download", { names }), cancel: () => ask("cancel", {}) });
  dialog.open();
  show();
  return ask();
}

app.registerExtension({
  name: "MagicInsert.Downloads",
  actionBarButtons: [
    { icon: "icon-[lucide--download]", tooltip: "Download missing models", class: BUTTON, onClick: openDownloads },
  ],
  init() {
    const href = new URL("./downloads.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  },
  setup() {
    ask();
    setInterval(tick, TICK_MS);
    // Files may have come meanwhile from install.py, by hand, or through another tab.
    window.addEventListener("focus", () => ask());
    api.addEventListener("reconnected", () => ask());
  },
  refreshComboInNodes() {
    ask();
  },
});
