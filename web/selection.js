// Keeps a Select node's outline in step with its widgets. See `nodes/select_route.py`.
//
// Each change gets a quick sketch at once. The full matte is asked for when the artist pauses.

import { api } from "../../scripts/api.js";
import { isWired, loaderOf, read } from "./graph.js";
import { keyOf, lastRunOf } from "./runs.js";

const PAUSE_MS = 700;
const RETRY_MS = 1500;
const KINDS = { MagicInsertSelectSubject: "subject", MagicInsertSelectForeground: "foreground" };

// Kept outside the node, since undo builds every node again.
const sessions = new Map();
window.addEventListener("magic-insert:models", () => sessions.clear());

function sessionOf(node) {
  const key = keyOf(node);
  if (!sessions.has(key)) sessions.set(key, { index: 0 });
  return sessions.get(key);
}

export function turnPage(node, step, count) {
  const session = sessionOf(node);
  session.index = (session.index + step + count) % count;
}

/** The server's latest answer for a node, with `index` and, while a newer one is due, `waiting`. */
export function selectionOf(node) {
  const session = sessionOf(node);
  const loader = loaderOf(node, "image");
  const masked = isWired(node, "mask");
  const run = lastRunOf(node);
  const picks = read(node, "picks", run) ?? "";
  // Only a run knows a picture or a mask that other nodes make.
  const made = !loader || (masked && loaderOf(node, "mask")?.node !== loader.node);
  const ran = made ? run?.pictures : undefined;
  if (session.file !== loader?.file || session.index >= (ran?.length ?? Infinity)) Object.assign(session, { file: loader?.file, index: 0 });
  const shown = ran?.[session.index];
  const page = { index: session.index, ...(ran && { count: ran.length }) };
  if (shown && run.values.picks === picks) return { ...shown, ...page };
  const image = loader?.file ?? (shown && `${shown.scene.subfolder}/${shown.scene.filename} [temp]`);
  if (!image) return undefined;
  const source = {
    kind: KINDS[node.comfyClass],
    image,
    index: loader ? session.index : 0,
    masked: masked && !made,
    mask_marks: read(node, "mask_marks"),
    mask_use: read(node, "mask_use"),
  };
  follow(session, { source, picks, choke: read(node, "choke"), feather: read(node, "feather") });
  return { ...shown, ...session.answer, ...page, waiting: !session.answer?.outline && !session.answer?.error };
}

function follow(session, question) {
  const [key, source] = [JSON.stringify(question), JSON.stringify(question.source)];
  if (source !== session.source) Object.assign(session, { source, answer: undefined });
  if (key !== session.key) {
    const stages = session.answer?.scene ? ["sketch", "matte"] : ["picture", "sketch", "matte"];
    Object.assign(session, { key, stages, due: 0 });
  }
  const stage = session.stages[0];
  // A click does not wait for a matte that it has made stale.
  if (!stage || performance.now() < session.due || (session.asking && session.asking.stage !== "matte")) return;
  if (session.asking?.key === key) return;
  ask(session, { key, source, stage }, question);
}

async function ask(session, asking, question) {
  session.asking = asking;
  const body = JSON.stringify({ ...question, stage: asking.stage });
  const answer = await api
    .fetchApi("/magic-insert/select", { method: "POST", headers: { "Content-Type": "application/json" }, body })
    .then((reply) => reply.json())
    .catch(() => ({ error: "ComfyUI did not answer.", retry: true }));
  if (session.asking === asking) session.asking = undefined;
  const current = asking.key === session.key;
  if (asking.source !== session.source || (!current && asking.stage === "matte")) return;
  session.answer = { subject: answer.error ? undefined : session.answer?.subject, ...answer };
  if (!current) return;
  if (!answer.retry) session.stages = answer.error ? [] : session.stages.slice(1);
  session.due = performance.now() + (answer.retry ? RETRY_MS : asking.stage === "sketch" && question.picks ? PAUSE_MS : 0);
}
