// The list of models to download, with each one's size, licence and progress.

export const isActive = (model) => ["waiting", "downloading"].includes(model.job?.state);

export const sizeText = (bytes) => (bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.ceil(bytes / 1e6)} MB`);

/** Bytes that have arrived and bytes in all: the hub's figure once there is one, else the catalog's. */
export const totals = (models) => ({
  done: models.reduce((sum, model) => sum + (model.job?.done ?? 0), 0),
  size: models.reduce((sum, model) => sum + (model.job?.size || model.size), 0),
});

/** Strings among `children` become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function stateText(model) {
  const { done, size } = totals([model]);
  if (!model.missing) return "Downloaded";
  switch (model.job?.state) {
    case "waiting":
      return "Waiting";
    case "downloading":
      return done && done >= size ? "Checking" : `${sizeText(done)} of ${sizeText(size)}`;
    case "cancelled":
      return done ? `Stopped at ${sizeText(done)}. It will go on from there.` : "";
    case "failed":
      return model.job.error;
    default:
      return model.needs_newer_host ? "It may need a newer ComfyUI than this one." : "";
  }
}

function modelRow({ name, licence, repository, folder }, onchange) {
  const box = element("input", { type: "checkbox", checked: true, onchange });
  const [size, state, bar] = [element("span"), element("p"), element("progress", { ariaLabel: name })];
  const link = { href: `https://huggingface.co/${repository}`, target: "_blank", rel: "noreferrer" };
  const details = element("small", {}, `Licence: ${licence}. From `, element("a", link, repository), ` to models/${folder}.`);
  const row = element("li", {}, element("label", {}, box, element("b", {}, name), size), details, bar, state);
  return {
    row,
    box,
    update(model) {
      const bytes = totals([model]);
      box.disabled = !model.missing || isActive(model);
      size.textContent = bytes.size ? sizeText(bytes.size) : "";
      Object.assign(bar, { hidden: model.job?.state !== "downloading", max: bytes.size || 1, value: bytes.done });
      state.textContent = stateText(model);
      state.className = model.missing && model.job?.error ? "error" : "";
    },
  };
}

/** `start` takes the names of the ticked models. */
export function downloadsDialog({ start, cancel }) {
  const rows = new Map(); // changed in place, so that ticks and the focus outlast an update
  let listed = [];
  const ticked = () => listed.filter((model) => model.missing && !isActive(model) && rows.get(model.name).box.checked);

  const [intro, list, warning] = [element("p"), element("ul"), element("p", { className: "error", role: "alert" })];
  const go = element("button", { className: "primary", onclick: () => start(ticked().map((model) => model.name)) });
  const stop = element("button", { onclick: cancel }, "Stop");
  const close = element("button", { onclick: () => dialog.close() }, "Close");
  const dialog = element(
    "dialog",
    // The graph's shortcuts stay out of it.
    { className: "magic-insert-dialog", ariaLabel: "Download models", onkeydown: (event) => event.stopPropagation() },
    element("h2", {}, "Download models"),
    intro,
    list,
    warning,
    element("footer", {}, close, stop, go),
  );
  document.body.append(dialog);

  function summarize() {
    const [lacking, active] = [listed.some((model) => model.missing), listed.some(isActive)];
    const { done, size } = totals(ticked());
    intro.textContent = lacking ? "This workflow needs these. Check that their licences allow your use." : "This workflow has all of Magic Insert's models that it needs.";
    if (active) intro.textContent = "Downloads go on if you close this or reload the page.";
    go.textContent = `Download ${sizeText(size - done)}`;
    go.hidden = !lacking || (active && !ticked().length);
    go.disabled = !ticked().length;
    stop.hidden = !active;
  }

  return {
    open() {
      if (dialog.open) return;
      rows.clear();
      list.replaceChildren();
      dialog.showModal();
    },
    warn(text) {
      warning.textContent = text;
    },
    /** A model stays listed until the dialog closes, so that it can say that it has arrived. */
    update(models, wanted) {
      if (!dialog.open) return;
      listed = models.filter((model) => wanted.has(model.name) || rows.has(model.name));
      for (const model of listed) {
        if (!rows.has(model.name)) {
          rows.set(model.name, modelRow(model, summarize));
          list.append(rows.get(model.name).row);
        }
        rows.get(model.name).update(model);
      }
      summarize();
    },
  };
}
