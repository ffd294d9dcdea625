// Keeps `auto_denoise` in step with `denoise`, so that a number that the artist chose is the one used.

import { after, isWired, widgetOf, write } from "./graph.js";

export function linkDenoise(node) {
  if (!node.comfyClass?.startsWith("MagicInsert") || !widgetOf(node, "auto_denoise")) return;
  const [denoise, auto] = [widgetOf(node, "denoise"), widgetOf(node, "auto_denoise")];
  after(denoise, "callback", () => write(node, { auto_denoise: false }));
  after(node, "onConnectionsChange", (_side, _slot, joined, _link, input) => {
    if (joined && input?.name === "denoise") auto.value = false;
  });
  after(node, "onConfigure", ({ widgets_values: saved }) => {
    if (saved?.some((value) => typeof value === "boolean")) return;
    // Saved before there was an `auto_denoise`, when 0 stood for it.
    auto.value = !denoise.value && !isWired(node, "denoise");
    denoise.value ||= 1;
  });
}
