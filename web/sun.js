// Where a shadow falls, in the scene's pixels. No DOM here. It mirrors `compositing/shadow/camera.py`.
//
// A rod is [x, y, near, far]: a pixel of the subject, and the rows of the floor under its front and its back.

const RADIANS = Math.PI / 180;
const NEAREST = 0.05; // what is nearer than this is behind the camera, as far as drawing goes

/** A point of the picture that is over the floor's `row`, in heights of the camera. */
function inSpace(x, y, row, camera) {
  const drop = Math.max(row - camera.horizon, camera.focal / 1000);
  return { across: (x - camera.centre) / drop, height: (row - y) / drop / camera.upright, away: camera.focal / drop };
}

/** The shadow of such a point. */
export function shadowOf(x, y, row, { direction, elevation }, camera) {
  const { across, height, away } = inSpace(x, y, row, camera);
  const length = height / Math.tan(elevation * RADIANS);
  const scale = camera.focal / Math.max(away - length * Math.cos(direction * RADIANS), NEAREST);
  return { x: camera.centre + (across - length * Math.sin(direction * RADIANS)) * scale, y: camera.horizon + scale };
}

/** The subject's top, as the first three arguments of `shadowOf`. Rods run from the top row down. */
export function topOf(rods) {
  const highest = rods.filter((rod) => rod[1] === rods[0][1]);
  const [x, y, near, far] = highest[highest.length >> 1];
  return [x, y, (near + far) / 2];
}

/** The light that puts the shadow of `top` at `tip`. */
export function lightFor(top, tip, camera) {
  const [from, to] = [inSpace(...top, camera), inSpace(tip.x, tip.y, tip.y, camera)];
  const [across, away] = [from.across - to.across, from.away - to.away];
  return {
    direction: Math.atan2(across, away) / RADIANS,
    elevation: Math.atan2(from.height, Math.hypot(across, away)) / RADIANS,
  };
}

/** A contact, in fractions of the cut-out, as a point of the scene. `frame` is three corners of the cut-out. */
export function inScene([across, down], [origin, right, below]) {
  const [x, y] = origin.map((at, axis) => at + across * (right[axis] - at) + down * (below[axis] - at));
  return { x, y };
}

export function inCutout({ x, y }, [origin, ...corners]) {
  return corners.map(([endX, endY]) => {
    const [alongX, alongY] = [endX - origin[0], endY - origin[1]];
    return ((x - origin[0]) * alongX + (y - origin[1]) * alongY) / (alongX ** 2 + alongY ** 2);
  });
}

/** The rods, stood on other contacts. It is near enough for a sketch; the run finds the footprint afresh. */
export function restood(rods, before, after) {
  const [from, to] = [before, after].map((points) => [...points].sort((a, b) => a.x - b.x));
  return rods.map(([x, y, ...rows]) => [x, y, ...rows.map((row) => Math.max(y, row + rowAt(to, x) - rowAt(from, x)))]);
}

function rowAt(line, x) {
  const next = line.findIndex((point) => point.x > x);
  if (next <= 0) return line.at(next).y;
  const [a, b] = [line[next - 1], line[next]];
  return a.y + ((b.y - a.y) * (x - a.x)) / (b.x - a.x);
}
