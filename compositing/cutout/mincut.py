"""Two-label segmentation of a pixel grid."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

SURE = 4.0  # evidence that settles a pixel, and so keeps it out of the graph


def minimum_cut(evidence: Tensor, edges: Tensor) -> Tensor:
    """The labelling with the most evidence less the cost of its outline (Boykov and Jolly, 2001).

    `evidence` is (1, H, W), in units of the cost of parting two pixels that have no edge between them.
    `edges` is (2, H, W), towards the right and the lower neighbour. The result is boolean, (1, H, W).
    """
    gain = evidence[0].numpy()
    free = np.abs(gain) < 0.9 * SURE
    cell = _cells(free & (edges.amax(0).numpy() < 2))
    cells, members = np.unique(cell[free], return_inverse=True)
    count = len(cells)
    source, sink = count, count + 1
    node = np.where(gain > 0, source, sink).astype(np.int32)
    node[free] = members
    cost = (0.02 + 1 / (1 + (edges / 1.5) ** 3)).numpy()
    pull, each = np.bincount(members, gain[free]), np.arange(count)
    tails, heads = [np.where(pull > 0, source, each)], [np.where(pull > 0, each, sink)]
    weights = [np.abs(pull)]
    for a, b, weight in ((node[:, :-1], node[:, 1:], cost[0, :, :-1]), (node[:-1], node[1:], cost[1, :-1])):
        linked = (a != b) & (np.minimum(a, b) < count)
        tails += [a[linked], b[linked]]
        heads += [b[linked], a[linked]]
        weights += [weight[linked]] * 2
    capacity = np.rint(np.concatenate(weights) * 100).astype(np.int32)
    graph = sparse.csr_matrix((capacity, (np.concatenate(tails), np.concatenate(heads))), (count + 2,) * 2)
    spare = (graph - csgraph.maximum_flow(graph, source, sink).flow) > 0
    subject = np.zeros(count + 2, bool)
    subject[csgraph.breadth_first_order(spare, source, return_predecessors=False)] = True
    return torch.from_numpy(subject[node])[None]


def _cells(calm: NDArray[np.bool_]) -> NDArray[np.intp]:
    """One id for each pixel, shared across square blocks that are calm all over, to shrink the graph."""
    cell = np.arange(calm.size).reshape(calm.shape)
    for side in (2, 4):
        rows, columns = (length // side for length in calm.shape)
        whole = np.s_[: rows * side, : columns * side]
        merged = np.logical_and.reduce(calm[whole].reshape(rows, side, columns, side), (1, 3))
        corner = cell[whole][::side, ::side]
        np.copyto(
            cell[whole], corner.repeat(side, 0).repeat(side, 1), where=merged.repeat(side, 0).repeat(side, 1)
        )
    return cell
