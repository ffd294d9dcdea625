// Drawing a subject in the scene, less what stands in front of it.

import { figure } from "./geometry.js";

const STAND_IN_ASPECT = 0.55;
const pixelsOf = new WeakMap();

export const shapeOf = ({ placement, subject }, view) => figure(placement, subject?.image ? subject.width / subject.height : STAND_IN_ASPECT, view);

/** Calls `draw` with the subject's box, in a context that is turned and flipped as the subject is. */
export function inPlace(context, each, view, draw) {
  const shape = shapeOf(each, view);
  context.save();
  context.translate(shape.feet.x, shape.feet.y);
  context.rotate(shape.angle);
  context.scale(each.placement.flip ? -1 : 1, 1);
  draw([-shape.width / 2, -shape.height, shape.width, shape.height]);
  context.restore();
}

export function drawFigure(context, each, view) {
  const sheet = new OffscreenCanvas(context.canvas.width, context.canvas.height).getContext("2d");
  sheet.setTransform(context.getTransform());
  inPlace(sheet, each, view, (box) => {
    Object.assign(sheet, { fillStyle: "#fff4", imageSmoothingEnabled: !each.crisp });
    if (each.subject?.image) sheet.drawImage(each.subject.image, ...box);
    else sheet.fillRect(...box);
  });
  sheet.globalCompositeOperation = "destination-out";
  for (const cover of [each.occlusion?.image, each.depth?.image && nearerThan(each.placement.y, each.depth.image)]) {
    if (cover) sheet.drawImage(cover, view.x, view.y, view.width, view.height);
  }
  context.save();
  context.resetTransform();
  context.drawImage(sheet.canvas, 0, 0);
  context.restore();
}

/** Opaque on what hides feet in row `y`. See `nodes/paste_canvas.py` for `rows`. */
function nearerThan(y, rows) {
  const { width, height } = rows;
  const sheet = new OffscreenCanvas(width, height).getContext("2d");
  if (!pixelsOf.has(rows)) {
    sheet.drawImage(rows, 0, 0);
    pixelsOf.set(rows, sheet.getImageData(0, 0, width, height).data);
  }
  const feet = Math.min(254, Math.max(0, 255 * y));
  sheet.putImageData(new ImageData(pixelsOf.get(rows).map((row) => (row > feet ? 255 : 0)), width), 0, 0);
  return sheet.canvas;
}
