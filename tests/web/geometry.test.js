import assert from "node:assert/strict";
import test from "node:test";

import { dragged, figure, fit, handles } from "../../web/geometry.js";

const near = (a, b) => assert.ok(Math.abs(a - b) < 1e-6, `${a} is not ${b}`);
const canvas = { width: 400, height: 300 };
const view = fit({ width: 2000, height: 1000 }, canvas, 10);

function* placements() {
  let seed = 1;
  const random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
  for (let count = 0; count < 200; count++) {
    yield { x: random() * 1.4 - 0.2, y: random() * 1.4, size: 0.05 + random(), rotation: random() * 358 - 179 };
  }
}

test("a picture is fitted whole and centred", () => {
  assert.deepEqual(view, { x: 10, y: 55, width: 380, height: 190 });
});

test("positive rotation leans the head to the right", () => {
  const head = figure({ x: 0.5, y: 1, size: 1, rotation: 90 }, 1, view).at(0, 1);
  near(head.x, 200 + 190);
  near(head.y, 245);
});

test("the point that is held follows the pointer", () => {
  for (const start of placements()) {
    const corner = (placement) => figure(placement, 0.6, view).at(0.5, 1);
    const targets = { move: { x: 0.3, y: 0.2 }, scale: { size: start.size * 1.7 }, rotate: { rotation: -start.rotation } };
    for (const [kind, change] of Object.entries(targets)) {
      const found = dragged(kind, start, corner(start), corner({ ...start, ...change }), view);
      for (const name in change) near(found[name], change[name]);
    }
  }
});

test("handles stay within reach", () => {
  for (const placement of placements()) {
    for (const { x, y } of handles(figure(placement, 0.6, view), canvas, 18)) {
      assert.ok(x > 0 && x < canvas.width && y > 0 && y < canvas.height);
    }
  }
});
