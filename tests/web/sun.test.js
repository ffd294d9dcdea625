import assert from "node:assert/strict";
import test from "node:test";

import { inCutout, inScene, lightFor, restood, shadowOf } from "../../web/sun.js";

const near = (a, b) => assert.ok(Math.abs(a - b) < 1e-6, `${a} is not ${b}`);
const camera = { centre: 500, horizon: 300, focal: 1000, upright: 0.9 };
const top = [420, 500, 700];

test("a shadow falls away from the light, and is as long as its caster at 45 degrees", () => {
  const tip = shadowOf(...top, { direction: 90, elevation: 45 }, { ...camera, upright: 1 });
  near(tip.x, 220);
  near(tip.y, 700);
  assert.ok(shadowOf(...top, { direction: 0, elevation: 45 }, camera).y > 700);
});

test("the tip gives back the light", () => {
  for (let direction = -175; direction < 180; direction += 25) {
    for (const elevation of [15, 40, 85]) {
      const found = lightFor(top, shadowOf(...top, { direction, elevation }, camera), camera);
      near(found.direction, direction);
      near(found.elevation, elevation);
    }
  }
});

test("a contact keeps its place on a turned and flipped cut-out", () => {
  const frame = [[100, 50], [20, -10], [70, 90]];
  inCutout(inScene([0.3, 1.2], frame), frame).forEach((value, axis) => near(value, [0.3, 1.2][axis]));
});

test("raising a contact moves the floor under that end only", () => {
  const [left, right] = [{ x: 0, y: 100 }, { x: 100, y: 100 }];
  const rods = restood([[0, 10, 100, 96], [50, 10, 100, 96], [120, 10, 100, 96]], [left, right], [{ x: 100, y: 80 }, left]);
  assert.deepEqual(rods.map((rod) => rod[2]), [100, 90, 80]);
});
