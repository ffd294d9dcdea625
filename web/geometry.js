// Placements and boxes as points on a canvas. No DOM here. It mirrors `compositing/geometry.py`.

const RADIANS = Math.PI / 180;

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** The largest box of a picture's shape that fits a canvas, centred. */
export function fit(picture, canvas, margin) {
  const scale = Math.min((canvas.width - 2 * margin) / picture.width, (canvas.height - 2 * margin) / picture.height);
  const width = picture.width * scale;
  const height = picture.height * scale;
  return { x: (canvas.width - width) / 2, y: (canvas.height - height) / 2, width, height };
}

/** The subject in `view`: its feet, its size, and `at`, which maps box fractions from the feet to the canvas. */
export function figure(placement, aspect, view) {
  const feet = { x: view.x + placement.x * view.width, y: view.y + placement.y * view.height };
  const height = placement.size * view.height;
  const width = height * aspect;
  const angle = placement.rotation * RADIANS;
  const at = (across, up) => ({
    x: feet.x + across * width * Math.cos(angle) + up * height * Math.sin(angle),
    y: feet.y + across * width * Math.sin(angle) - up * height * Math.cos(angle),
  });
  return { feet, width, height, angle, at };
}

/** Where the handles are. They stay on the canvas, even when the subject does not. */
export function handles(shape, canvas, gap) {
  const inside = (kind, { x, y }) => ({
    kind,
    x: clamp(x, gap / 2, canvas.width - gap / 2),
    y: clamp(y, gap / 2, canvas.height - gap / 2),
  });
  return [
    inside("rotate", shape.at(0, 1 + gap / shape.height)),
    inside("flip", shape.at(0.5 + gap / shape.width, 0.5)),
    inside("scale", shape.at(-0.5, 1)),
    inside("scale", shape.at(0.5, 1)),
  ];
}

export function nearest(points, to, reach) {
  return points.filter((point) => distance(point, to) <= reach).sort((a, b) => distance(a, to) - distance(b, to))[0];
}

/** What a drag of one kind from `from` to `to` changes in the placement that it started with. */
export function dragged(kind, start, from, to, view, snap = false) {
  if (kind === "move") {
    return { x: start.x + (to.x - from.x) / view.width, y: start.y + (to.y - from.y) / view.height };
  }
  const { feet } = figure(start, 1, view);
  if (kind === "scale") return { size: (start.size * distance(to, feet)) / Math.max(1, distance(from, feet)) };
  const bearing = (point) => Math.atan2(point.x - feet.x, feet.y - point.y) / RADIANS;
  const rotation = ((start.rotation + bearing(to) - bearing(from) + 900) % 360) - 180;
  return { rotation: snap ? Math.round(rotation / 15) * 15 : rotation };
}

/** A box's corners in `view`, from top left to bottom right, each with the edges that meet there. */
export function boxCorners(box, view) {
  return ["top", "bottom"].flatMap((row) =>
    ["left", "right"].map((column) => ({
      edges: [column, row],
      x: view.x + box[column] * view.width,
      y: view.y + box[row] * view.height,
    })),
  );
}

/** A box with `edges` dragged; or, with none, a new box. A slip of the hand draws nothing. */
export function draggedBox(start, edges, from, to, view) {
  const box = { ...start };
  if (edges) {
    for (const [pair, shift] of [[["left", "right"], (to.x - from.x) / view.width], [["top", "bottom"], (to.y - from.y) / view.height]]) {
      // What is dragged stops at the picture's edge, and so stays in reach.
      const moved = pair.filter((edge) => edges.includes(edge));
      const at = moved.map((edge) => box[edge]);
      for (const edge of moved) box[edge] += clamp(shift, -Math.min(...at), 1 - Math.max(...at));
    }
  } else if (Math.min(Math.abs(to.x - from.x), Math.abs(to.y - from.y)) > 4) {
    [box.left, box.right] = [from, to].map(({ x }) => clamp((x - view.x) / view.width, 0, 1));
    [box.top, box.bottom] = [from, to].map(({ y }) => clamp((y - view.y) / view.height, 0, 1));
  }
  const { left, top, right, bottom } = box;
  return { left: Math.min(left, right), top: Math.min(top, bottom), right: Math.max(left, right), bottom: Math.max(top, bottom) };
}
