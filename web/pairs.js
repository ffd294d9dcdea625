// Every pair on Filter Pairs, the original beside its removal. A click rejects one, or keeps it.

import { choose, element, pressable, viewUrl } from "./elements.js";
import { read } from "./graph.js";
import { noteOf } from "./note.js";
import { named, toggled } from "./numbers.js";
import { addPanel } from "./panel.js";

const [KEPT, REJECTED] = ["#1f5130", "#6b2424"];

const listsOf = (node, run) => ({ keep: read(node, "keep", run), reject: read(node, "reject", run) });

function card({ number, picture, faults, scores }, kept, overruled) {
  const outcome = `${number}  ${kept ? "kept" : "rejected"}${overruled ? " by you" : ""}`;
  return element(
    "button",
    `padding:3px;border:0;border-radius:6px;background:${kept ? KEPT : REJECTED};color:#ddd;font:11px sans-serif;` +
      "cursor:pointer;display:flex;flex-direction:column;gap:2px;min-width:0;text-align:left;white-space:pre-wrap",
    { type: "button", ariaPressed: String(kept), ariaLabel: `Pair ${number}` },
    element("img", "width:100%;aspect-ratio:5/2;object-fit:contain;background:#111", { src: viewUrl(picture), alt: "", draggable: false, loading: "lazy" }),
    element("b", "color:#fff;font-size:14px", {}, faults.length ? `${outcome}: ${faults.join(", ")}` : outcome),
    scores,
  );
}

export function addPairs(node) {
  addPanel(node, "pairs", { getMinHeight: () => 240 }, (run) => JSON.stringify(listsOf(node, run)), (run) => {
    if (!run?.pairs) return [element("div", "text-align:center;padding:4px", {}, "The pairs show here after a run")];
    const [lists, pairs] = [listsOf(node, run), { style: run.style, known: run.pairs.map((pair) => pair.number) }];
    const [keep, reject] = [named(lists.keep, pairs), named(lists.reject, pairs)];
    const isKept = ({ number, faults }) => keep.includes(number) || !(faults.length || reject.includes(number));
    const cards = run.pairs.map((pair) => {
      const overrule = () => choose(node, toggled(lists, pairs, pair.number, !pair.faults.length));
      return pressable(card(pair, isKept(pair), [...keep, ...reject].includes(pair.number)), overrule);
    });
    const count = `Kept ${run.pairs.filter(isKept).length} of ${run.pairs.length}. Click a pair to reject or keep it.`;
    return [
      element("div", "position:sticky;top:0;padding:6px;background:#1b1b1f;color:#eee;font-size:14px", {}, count, noteOf(run)),
      element("div", "display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,380px),1fr));gap:4px", {}, ...cards),
    ];
  });
  node.setSize([840, 900]); // a saved workflow then puts its own size back
}
