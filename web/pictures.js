// Small pictures from the server. Each is asked for once, and fills in when it arrives.

import { api } from "../../scripts/api.js";

const KEPT = 80;
const RETRY_MS = 1000;
const cache = new Map();

/** A failure is never final: the file may still be uploading, or its folder not made yet. */
function cached(key, describe) {
  const entry = cache.get(key) ?? { due: 0 };
  cache.delete(key); // so that the one unused for longest is first
  cache.set(key, entry);
  if (cache.size > KEPT) cache.delete(cache.keys().next().value);
  if (performance.now() >= entry.due) {
    entry.due = Infinity;
    const retry = () => entry.image || (entry.due = performance.now() + RETRY_MS);
    load(entry, key, describe).then(retry, retry);
  }
  return entry;
}

async function load(entry, key, describe) {
  const { error, width, height, pixelArt, ...file } = await describe();
  entry.error = error;
  if (error) return;
  const image = new Image();
  image.src = file.data ?? api.apiURL(`/view?${new URLSearchParams(file)}`);
  image.dataset.key = key;
  await image.decode();
  Object.assign(entry, { image, width, height, pixelArt });
}

/** `{image, width, height}` of a picture from a run. The size is the original's. */
export const fromRun = (described) => cached(described.filename, () => described);

/** The same, or `{error}`, for a loader's file. See `nodes/routes.py` for the query. */
export function fromFile(query) {
  const path = `/magic-insert/preview?${new URLSearchParams(query)}`;
  return cached(path, async () => (await api.fetchApi(path)).json());
}
