// What a training node is doing or has saved, with its loss; and the subject that Load Subject has chosen.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { answerOf } from "./answers.js";
import { element } from "./elements.js";
import { read, widgetOf, write } from "./graph.js";
import { noteOf } from "./note.js";
import { addPanel } from "./panel.js";

const [WIDTH, HEIGHT] = [600, 200];
const COLUMN = "height:100%;display:flex;flex-direction:column;gap:4px";
const announced = new Set();

// ComfyUI reads its lists of files once, so Load Subject and Load LoRA would lack the new one.
api.addEventListener("executed", ({ detail }) => {
  const { lora } = JSON.parse(detail.output?.magic_insert?.[0] ?? "{}");
  if (!lora || announced.has(lora)) return;
  announced.add(lora);
  app.refreshComboInNodes();
});

/** Each step's loss, which mostly shows the noise level that it drew, under a running mean. */
function curve({ losses, steps }) {
  const canvas = element("canvas", "flex:1;min-height:0;width:100%;background:#1e1e1e", { width: WIDTH, height: HEIGHT, ariaLabel: "Loss" });
  const [context, reach, most] = [canvas.getContext("2d"), Math.ceil(steps / 20), Math.max(...losses)];
  const near = (step) => losses.slice(Math.max(0, step - reach), step + reach + 1);
  const means = losses.map((_, step) => near(step).reduce((sum, loss) => sum + loss) / near(step).length);
  for (const [values, strokeStyle, lineWidth] of [[losses, "#41505f", 2], [means, "#ffb84d", 4]]) {
    Object.assign(context, { strokeStyle, lineWidth }).beginPath();
    values.forEach((value, step) => context.lineTo((WIDTH * step) / Math.max(1, steps - 1), HEIGHT * (0.95 - (0.9 * value) / most)));
    context.stroke();
  }
  return canvas;
}

export function addTraining(node) {
  addPanel(node, "status", { getMinHeight: () => 150 }, () => undefined, (run) => [
    element("div", COLUMN, {}, noteOf(run), ...(run?.losses?.length > 1 ? [curve(run)] : [])),
  ]);
}

export function addSubject(node) {
  const chosen = () => {
    const { value, options } = widgetOf(node, "subject");
    if (!value && options.values?.length) write(node, { subject: options.values[0] });
    return read(node, "subject") ? answerOf("subject", read(node, "subject")) : null;
  };
  addPanel(node, "preview", { getMinHeight: () => 190 }, chosen, (_, subject) => {
    if (subject === null) return [noteOf({ note: "There is no subject yet. Personalize Subject makes one." })];
    if (!subject?.thumbnail) return [noteOf({ note: subject?.error, doubtful: true })];
    // A file from elsewhere could name any address.
    const src = subject.thumbnail.startsWith("data:image/") ? subject.thumbnail : "";
    return [element("div", COLUMN, {}, element("img", "flex:1;min-height:0;object-fit:contain", { src, alt: "The subject", draggable: false }), noteOf(subject))];
  });
  node.setSize([360, 340]); // a saved workflow then puts its own size back
}
