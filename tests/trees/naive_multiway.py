"""ID3 and C4.5 by their definitions, with recursion and a pass over the rows per candidate."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr, ndtri


@dataclass
class Node:
    counts: np.ndarray
    feature: int | None = None
    threshold: float | None = None
    children: dict = field(default_factory=dict)


class NaiveTree:
    def __init__(self, X, y, weights, categories, c45, least=2, confidence=0.25, raising=True):
        self.X, self.y, self.categories, self.c45 = X, y, categories, c45
        self.least, self.confidence, self.raising = least * c45, confidence, raising
        self.n_classes, self.n_rows, self.n_raised = y.max() + 1, weights.sum(), 0
        self.root = self.grow(weights)
        if c45 and confidence:
            self.root = self.prune(self.root, weights)

    def counts(self, w):
        return np.bincount(self.y, w, self.n_classes)

    def cost(self, w):
        return w.sum() * entropy(self.counts(w)) if w.any() else 0

    def known_parts(self, feature, threshold, w):
        x = self.X[:, feature]
        if threshold is not None:
            return {0: w * (x <= threshold), 1: w * (x > threshold)}
        return {level: w * (x == level) for level in np.unique(x[(w > 0) & ~np.isnan(x)])}

    def parts(self, node, w):
        parts = self.known_parts(node.feature, node.threshold, w)
        sizes = np.array([part.sum() for part in parts.values()])
        shares = sizes / sizes.sum() if self.c45 else np.arange(len(sizes)) == sizes.argmax()
        gaps = w * np.isnan(self.X[:, node.feature])
        return {key: parts[key] + share * gaps for key, share in zip(parts, shares, strict=True)}

    def candidate(self, feature, w):
        """(gain, gain ratio, threshold), or None."""
        x = self.X[:, feature]
        known, values = w * ~np.isnan(x), np.unique(x[(w > 0) & ~np.isnan(x)])
        thresholds, least = [None], self.least
        if feature not in self.categories:
            thresholds = (values[1:] + values[:-1]) / 2
            if self.c45 and 0.1 * known.sum() / self.n_classes > least:
                least = min(25, 0.1 * known.sum() / self.n_classes)
        options = []
        for threshold in thresholds:
            parts = self.known_parts(feature, threshold, w).values()
            sizes = [part.sum() for part in parts]
            if sum(size >= least - 1e-6 for size in sizes) >= 2:
                gain = (self.cost(known) - sum(map(self.cost, parts))) / w.sum()
                options.append((gain, [*sizes, max(0, w.sum() - known.sum())], threshold))
        if not options:
            return None
        gain, sizes, threshold = first_best(options, 0, 1e-6 if self.c45 else 1e-11)
        if self.c45 and threshold is not None:
            gain -= np.log2(len(options)) / w.sum()
            threshold = x[x <= threshold + 1e-12].max()
            if gain <= 1e-6:
                return None
        return gain, gain / entropy(sizes), threshold, feature

    def choose(self, w):
        found = list(filter(None, (self.candidate(f, w) for f in range(self.X.shape[1]))))
        if not (self.c45 and found):
            return found and first_best(found, 0, 1e-11)
        mean = np.mean([gain for gain, *_ in found])
        found = [c for c in found if c[0] >= mean - 1e-3 and c[1] > 1e-6]
        return found and first_best(found, 1, 1e-6)

    def grow(self, w):
        leaf = Node(self.counts(w))
        if mistakes(leaf) < 1e-6 or not (best := self.choose(w)):
            return leaf
        node = Node(leaf.counts, best[3], best[2])
        node.children = {key: self.grow(part) for key, part in self.parts(node, w).items()}
        return leaf if self.c45 and mistakes(node) >= mistakes(leaf) - 1e-3 else node

    def estimate(self, node, w):
        if node is None or not node.children:
            return upper_errors(w.sum(), mistakes(Node(self.counts(w))), self.confidence)
        return sum(self.estimate(node.children.get(k), p) for k, p in self.parts(node, w).items())

    def prune(self, node, w):
        if node is None or not node.children:
            return Node(self.counts(w))
        parts = self.parts(node, w)
        children = {key: self.prune(node.children.get(key), part) for key, part in parts.items()}
        node = Node(self.counts(w), node.feature, node.threshold, children)
        heaviest = children[max(parts, key=lambda key: (round(parts[key].sum(), 7), key))]
        as_tree, raised = self.estimate(node, w), self.estimate(heaviest, w)
        raised = raised if self.raising else np.inf
        if self.estimate(None, w) <= min(as_tree, raised) + 0.1:
            return Node(node.counts)
        if raised <= as_tree + 0.1:
            self.n_raised += 1
            return self.prune(heaviest, w)
        return node

    def predict(self, x, node=None):
        node = node or self.root
        if not node.children:
            return node.counts / node.counts.sum()
        if np.isnan(value := x[node.feature]):
            if not self.c45:
                return self.predict(x, max(node.children.values(), key=lambda c: c.counts.sum()))
            blend = sum(c.counts.sum() * self.predict(x, c) for c in node.children.values())
            return blend / node.counts.sum()
        key = value if node.threshold is None else int(value > node.threshold)
        return self.predict(x, node.children.get(key, Node(node.counts)))


def entropy(weights):
    return entr(weights / np.sum(weights)).sum() / np.log(2)


def first_best(options, position, tie):
    best = options[0]
    for option in options:
        best = option if option[position] > best[position] + tie else best
    return best


def mistakes(node):
    if node.children:
        return sum(map(mistakes, node.children.values()))
    return node.counts.sum() - node.counts.max()


def upper_errors(n, e, confidence):
    if e < 1:
        flawless = n * (1 - confidence ** (1 / n))
        return flawless + e * (upper_errors(n, 1, confidence) - flawless)
    if e + 0.5 >= n:
        return max(n, e)
    z, f = -ndtri(confidence), (e + 0.5) / n
    spread = z * np.sqrt(f / n - f * f / n + z * z / (4 * n * n))
    return n * (f + z * z / (2 * n) + spread) / (1 + z * z / n)
