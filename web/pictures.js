// Small pictures from the server. Each is asked for once, and fills in when it arrives.

import { api } from "../../scripts/api.js";

const KEPT = 80;
const RETRY_MS = 5000;
const cache = new Map();

function cached(key, describe) {
  if (!cache.has(key)) {
    const entry = {};
    cache.set(key, entry);
    if (cache.size > KEPT) cache.delete(cache.keys().next().value);
    load(entry, key, describe).catch(() => setTimeout(() => cache.delete(key), RETRY_MS));
  }
  return cache.get(key);
}

async function load(entry, key, describe) {
  const { error, width, height, ...file } = await describe();
  if (error) {
    entry.error = error;
    return;
  }
  const image = new Image();
  image.src = file.data ?? api.apiURL(`/view?${new URLSearchParams(file)}`);
  image.dataset.key = key;
  await image.decode();
  Object.assign(entry, { image, width, height });
}

/** `{image, width, height}` of a picture from a run. The size is the original's. */
export const fromRun = (described) => cached(described.filename, () => described);

/** The same, or `{error}`, for a LoadImage file. See `nodes/routes.py` for the query. */
export function fromFile(query) {
  const path = `/magic-insert/preview?${new URLSearchParams(query)}`;
  return cached(path, async () => (await api.fetchApi(path)).json());
}
