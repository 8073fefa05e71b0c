"""Minimal cost-complexity pruning: the subtree with the least impurity + alpha * leaves."""

import heapq

import numpy as np

from tercet.runtime.compiler import kernel


@kernel
def _net_gains(left: np.ndarray, net: np.ndarray) -> None:
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            net[node] = max(0.0, net[node] + net[left[node]] + net[left[node] + 1])


def worth_keeping(left: np.ndarray, gains: np.ndarray, alpha: float) -> np.ndarray:
    """Per node: whether its best subtree gains more than alpha a split. `gains` is per split."""
    net = np.zeros(len(left))
    net[left >= 0] = gains - alpha * (1 + 1e-12)  # so that an alpha from the path prunes its link
    _net_gains(left, net)
    return net > 0


def weakest_links(left: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which branches fall, ascending, and the gain that is lost with each.

    A split falls together with the branches below it that would otherwise outlast it. Each subtree
    keeps its branches in a heap, the strongest first, as (-alpha, gain, splits).
    """
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    splits = np.flatnonzero(left >= 0)
    for node, child, gain in zip(
        *(a[::-1].tolist() for a in (splits, left[splits], gains)), strict=True
    ):
        small, heap = sorted((heaps.pop(child, []), heaps.pop(child + 1, [])), key=len)
        for branch in small:
            heapq.heappush(heap, branch)
        count = 1
        while heap and -heap[0][0] >= gain / count:
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, count = gain + more_gain, count + more_splits
        heapq.heappush(heap, (-gain / count, gain, count))
        heaps[node] = heap
    branches = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -branches[:, 0], branches[:, 1]
