// Load Pictures: a list of the input folder's folders, an upload into one, and the pictures that it holds.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { answerOf, askAgain, pathOf } from "./answers.js";
import { choose, element, pressable } from "./elements.js";
import { isWired, read } from "./graph.js";
import { noteOf } from "./note.js";
import { addPanel } from "./panel.js";

const CONTROL = "padding:4px 6px;border:1px solid #555;border-radius:4px;background:#222;color:#ddd;font:inherit;cursor:pointer";

const folderOf = (node) => String(read(node, "folder") ?? "").trim();

async function upload(node, files) {
  const { dialog, toast } = app.extensionManager;
  const message = "Folder under input. Name a new one, or one to add them to.";
  const folder = (await dialog.prompt({ title: "Upload pictures", message, defaultValue: files[0].name.replace(/\.\w+$/, "") }))?.trim();
  if (!folder) return;
  for (const file of files) {
    const body = new FormData();
    body.append("image", file);
    body.append("subfolder", folder);
    const reply = await api.fetchApi("/upload/image", { method: "POST", body });
    if (!reply.ok) return toast.add({ severity: "error", summary: `${file.name} was not uploaded to ${folder}`, detail: reply.statusText });
  }
  choose(node, { folder });
  askAgain();
}

function controls(node, folders) {
  const options = folders.map((name) => new Option(name, name));
  const list = element("select", `${CONTROL};flex:1;min-width:0`, { ariaLabel: "Folder" }, element("option", "", { value: "", hidden: true }, "Choose a folder"), ...options);
  list.value = folders.includes(folderOf(node)) ? folderOf(node) : "";
  const pick = () => {
    const chooser = Object.assign(document.createElement("input"), { type: "file", multiple: true, accept: "image/*" });
    chooser.addEventListener("change", () => chooser.files.length && upload(node, [...chooser.files]));
    chooser.click();
  };
  return element(
    "div",
    "display:flex;gap:4px;margin-bottom:4px",
    {},
    pressable(list, () => choose(node, { folder: list.value }), "change"),
    pressable(element("button", CONTROL, { type: "button" }, "Upload…"), pick),
  );
}

function tile(folder, { name, changed }) {
  const src = api.apiURL(`${pathOf("thumbnail", `${folder}/${name}`)}&changed=${changed}`);
  return element(
    "div",
    "min-width:0;overflow:hidden;text-overflow:ellipsis;white-space:nowrap;text-align:center;font-size:11px",
    { title: name },
    element("img", "display:block;width:100%;aspect-ratio:1;object-fit:contain;background:#1b1b1f", { loading: "lazy", src, alt: "Cannot be read", draggable: false }),
    name,
  );
}

export function addFolder(node) {
  const listing = () => (isWired(node, "folder") ? undefined : answerOf("folder", folderOf(node)));
  addPanel(node, "pictures", { getMinHeight: () => 150 }, listing, (run, answer) => {
    if (!answer) return [noteOf(run)];
    const { folders = [], files = [], error } = answer;
    const problem = error ?? (folderOf(node) && !files.length ? `There are no pictures in input/${folderOf(node)}.` : undefined);
    return [
      controls(node, folders),
      noteOf(problem ? { note: problem, doubtful: true } : run?.inputs.folder === read(node, "folder") ? run : undefined),
      element("div", "display:grid;grid-template-columns:repeat(auto-fill,minmax(68px,1fr));gap:4px", {}, ...files.map((file) => tile(folderOf(node), file))),
    ];
  });
  node.setSize([320, 300]); // a saved workflow then puts its own size back
}
