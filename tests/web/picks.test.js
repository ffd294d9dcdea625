import assert from "node:assert/strict";
import test from "node:test";
import { picksOn, withPicks } from "../../web/picks.js";

test("picks on one picture are one object, and none is empty text", () => {
  const text = withPicks("", "aa", { add: [[0.123456, 1.2]] }, false);
  assert.equal(text, '{"add":[[0.1235,1]],"picture":"aa"}');
  assert.deepEqual(picksOn(text, "bb").add, []);
  assert.equal(withPicks(text, "aa", {}, false), "");
});

test("only a list of pictures keeps the picks on the others", () => {
  const first = withPicks("", "aa", { box: [0, 0, 1, 1] }, true);
  assert.deepEqual(picksOn(withPicks(first, "bb", { remove: [[0, 0]] }, true), "aa").box, [0, 0, 1, 1]);
  assert.equal(picksOn(withPicks(first, "bb", { remove: [[0, 0]] }, false), "aa").box, undefined);
});

test("typed picks hold for any picture, and a slip is no picks", () => {
  assert.deepEqual(picksOn('{"add": [[0.5, 0.5]]}', "aa").add, [[0.5, 0.5]]);
  for (const text of ["{", "null", '{"add": 3, "box": "x"}']) assert.deepEqual(picksOn(text, "aa"), { box: undefined, add: [], remove: [] });
});
