// A sample that was deleted comes back when a workflow that names it is opened. See `nodes/samples.py`.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "MagicInsert.Samples",
  async beforeConfigureGraph(workflow) {
    const names = JSON.stringify(workflow).match(/(?<=")magic-insert-[\w.-]+(?=")/g);
    if (!names) return;
    const reply = await api.fetchApi("/magic-insert/samples", { method: "POST", body: JSON.stringify(names) });
    if ((await reply.json()).length) await app.refreshComboInNodes();
  },
});
