// What the server says of a folder or a subject. See `nodes/routes.py`.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const answers = new Map();

export const pathOf = (route, name) => `/magic-insert/${route}?${new URLSearchParams({ name })}`;

/** Undefined until it arrives, and then the same object for as long as it holds. */
export function answerOf(route, name) {
  const path = pathOf(route, name);
  if (!answers.has(path)) answers.set(path, { stale: true });
  const entry = answers.get(path);
  if (entry.stale) {
    entry.stale = false;
    api
      .fetchApi(path)
      .then((reply) => reply.text())
      .then((text) => text === entry.text || Object.assign(entry, { text, answer: JSON.parse(text) }))
      .catch(() => {}); // it is asked again when the server is back
  }
  return entry.answer;
}

export function askAgain() {
  for (const entry of answers.values()) entry.stale = true;
}

window.addEventListener("focus", askAgain); // files may have been moved meanwhile
for (const event of ["reconnected", "execution_start"]) api.addEventListener(event, askAgain);
app.registerExtension({ name: "MagicInsert.Answers", refreshComboInNodes: askAgain });
