// The `picks` widget as data: see `models/selection/picks.py`. No DOM here.

const rounded = (share) => Number(Math.min(1, Math.max(0, share)).toFixed(4));
const isEmpty = (entry) => !(entry.box || entry.add?.length || entry.remove?.length);

function entriesOf(text) {
  try {
    return [JSON.parse(text || "[]")].flat().filter((entry) => entry && typeof entry === "object");
  } catch {
    return []; // the server says what is wrong with it
  }
}

const madeOn = (entries, picture) => entries.find((entry) => entry.picture === picture) ?? entries.find((entry) => !entry.picture);
const pointsOf = (list) => (Array.isArray(list) ? list.filter(Array.isArray) : []);

/** `{box, add, remove}` for the picture with this fingerprint. */
export function picksOn(text, picture) {
  const { box, add, remove } = madeOn(entriesOf(text), picture) ?? {};
  return { box: Array.isArray(box) ? box : undefined, add: pointsOf(add), remove: pointsOf(remove) };
}

/** The widget's text with these picks on one picture. With `several`, those on other pictures stay. */
export function withPicks(text, picture, { box, add = [], remove = [] }, several) {
  const points = (list) => (list.length ? list.map((point) => point.map(rounded)) : undefined);
  const others = several ? entriesOf(text).filter((entry) => entry.picture && entry.picture !== picture) : [];
  const entries = [...others, { box: box?.map(rounded), add: points(add), remove: points(remove), picture }].filter((entry) => !isEmpty(entry));
  return entries.length ? JSON.stringify(entries.length > 1 ? entries : entries[0]) : "";
}
