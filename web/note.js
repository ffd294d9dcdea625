// A few lines on a node that say what its last run did, or link to the files that it saved. A doubt is in amber.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./elements.js";
import { widgetOf } from "./graph.js";
import { addPanel } from "./panel.js";

const HEIGHT = 60;

function link(file) {
  const anchor = document.createElement("a");
  Object.assign(anchor, { href: api.apiURL(`/view?${new URLSearchParams(file)}`), download: file.filename, title: "Download" });
  anchor.textContent = `⤓ ${[file.subfolder, file.filename].filter(Boolean).join("/")}`;
  anchor.style.cssText = "display:block;color:inherit;text-decoration:underline";
  return anchor;
}

export function noteOf(run) {
  const style = `white-space:pre-line;overflow-wrap:anywhere;user-select:text;color:${run?.doubtful ? "#ffb84d" : "inherit"}`;
  return element("div", style, { role: "status" }, ...(run?.files?.map(link) ?? [run?.note ?? ""]));
}

export function addNote(node) {
  addPanel(node, "note", { getMinHeight: () => HEIGHT, getMaxHeight: () => HEIGHT }, () => undefined, (run) => [noteOf(run)]);
}

/** The page fills in %date:…% and %Node.widget%, but only on core's own list of nodes. */
export function fillInPrefix(node) {
  const prefix = widgetOf(node, "filename_prefix");
  prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
}
