// What each node showed in its last run. Kept outside the node, since undo builds every node again.

const runs = new Map();
const keyOf = (node) => `${node.graph?.id}/${node.id}`;

/** Returns a function that gives the last run. `sources` names what the run was made from. */
export function watchRuns(node, sources = () => ({})) {
  const previous = node.onExecuted;
  node.onExecuted = function (output) {
    previous?.call(this, output);
    if (output?.magic_insert) runs.set(keyOf(node), { ...output.magic_insert[0], sources: sources() });
  };
  return () => runs.get(keyOf(node));
}
