import assert from "node:assert/strict";
import test from "node:test";

import { named, toggled } from "../../web/numbers.js";

const known = { style: "oil_2", known: [1, 2, 3, 5, 8] };

test("lists are read as the node reads them", () => {
  assert.deepEqual(named("#1; 9 – 4,", known), [1, 5, 8]);
  assert.deepEqual(named("", known), []);
  assert.deepEqual(named("ink: 1", known), []);
});

test("a click overrules the filter, and a second gives the pair back to it", () => {
  for (const [passes, once] of [[true, { keep: "oil_2: 1", reject: "oil_2: 2, 3, 5" }], [false, { keep: "oil_2: 1, 5", reject: "oil_2: 2, 3" }]]) {
    assert.deepEqual(toggled({ keep: "1", reject: "2-3" }, known, 5, passes), once);
    assert.deepEqual(toggled(once, known, 5, passes), { keep: "oil_2: 1", reject: "oil_2: 2, 3" });
  }
});
