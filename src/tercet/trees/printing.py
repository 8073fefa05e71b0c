"""One tree of a forest as people read it: an outline, indented text, or if-then rules.

A chain of `CONTINUES` nodes appears as the one multiway split that it stands for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tercet.core.rules import NONE, integer
from tercet.data.schema import Schema
from tercet.trees.conditions import Condition, printable
from tercet.trees.forest import (
    BY_SET,
    CONTINUES,
    FLAG_BITS,
    LEAF,
    MISSING_BOTH,
    MISSING_LEFT,
    Forest,
)

SHARED_GAPS_NOTE = "A missing value goes down every branch, in proportion to the branches' weights."


@dataclass(frozen=True)
class Branch:
    """The way into one node. The root's has no parent, no text and no conditions."""

    node: int  # in the forest's arrays
    parent: int | None
    depth: int
    text: str  # this branch's own condition
    path: dict[int, Condition]  # by feature: all that the way from the root asks of it
    is_end: bool  # a leaf, or a split at the depth limit


class Outline:
    """A tree's branches and answers. `classes` is None where the values are plain numbers."""

    def __init__(
        self, forest: Forest, schema: Schema, classes: np.ndarray | None, tree: int = 0
    ) -> None:
        integer(0, forest.n_trees - 1).check("tree", tree)
        self.forest, self.schema, self.classes = forest, schema, classes
        self.root, self._stop = forest.tree_start[tree : tree + 2].tolist()

    def _has(self, node: int, flag: int) -> bool:
        return bool(self.forest.nodes["test"][node] & flag)

    def _left(self, node: int) -> int:
        return node + int(self.forest.nodes["child"][node])

    def is_leaf(self, node: int) -> bool:
        return self._has(node, LEAF)

    def feature(self, node: int) -> int:
        return int(self.forest.nodes["test"][node]) >> FLAG_BITS

    @property
    def shares_gaps(self) -> bool:
        return bool((self.forest.nodes["test"][self.root : self._stop] & MISSING_BOTH).any())

    def children(self, node: int) -> list[tuple[int, Condition]]:
        """A split's children, each with what sends a row there."""
        feature, found = self.feature(node), []
        rest = Condition(feature, missing=not self._has(node, MISSING_BOTH))
        taken: set[int] = set()
        while True:
            takes_gaps = rest.missing and self._has(node, MISSING_LEFT)
            if self._has(node, BY_SET):
                codes = frozenset(self.forest.codes_in_set(node).tolist())
                asked = Condition(feature, codes=codes, missing=takes_gaps)
                taken |= codes
            else:
                threshold = float(self.forest.nodes["threshold"][node])
                asked = Condition(feature, rest.low, threshold, missing=takes_gaps)
                rest = replace(rest, low=threshold)
            found.append((self._left(node), asked))
            rest = replace(rest, missing=rest.missing and not takes_gaps)
            by_set, node = self._has(node, BY_SET), self._left(node) + 1
            if not self._has(node, CONTINUES):
                break
        if by_set:
            rest = replace(rest, codes=frozenset(range(self.schema.n_levels[feature])) - taken)
        found.append((node, rest))
        if by_set and len(found) > 2:  # a chain is ordered for speed
            found.sort(key=lambda pair: (not self.weight(pair[0]), min(pair[1].codes or [0])))
        return found

    def branches(self, max_depth: int | None = None) -> Iterator[Branch]:
        """The root and every node below it, each before its own children."""
        (NONE | integer(0)).check("max_depth", max_depth)
        pending = [Branch(self.root, None, 0, "", {}, self.is_leaf(self.root) or max_depth == 0)]
        while pending:
            yield (branch := pending.pop())
            if branch.is_end:
                continue
            for child, asked in reversed(self.children(branch.node)):
                narrowed = asked.within(branch.path.get(asked.feature))
                text = replace(narrowed, low=asked.low, high=asked.high).describe(self.schema)
                path, depth = {**branch.path, asked.feature: narrowed}, branch.depth + 1
                is_end = self.is_leaf(child) or depth == max_depth
                pending.append(Branch(child, branch.node, depth, text, path, is_end))

    def weight(self, node: int) -> float:
        return float(self.forest.cover[node])

    def value(self, node: int) -> np.ndarray:
        """A leaf's values. For a split, the mean over its leaves, by weight."""
        if self.is_leaf(node):
            return self.forest.values[self.forest.nodes["child"][node]]
        return self._split_values[node]

    @cached_property
    def _split_values(self) -> dict[int, np.ndarray]:
        means: dict[int, np.ndarray] = {}
        for node in range(self._stop - 1, self.root - 1, -1):
            if not self.is_leaf(node):
                pair = self._left(node), self._left(node) + 1
                left, right = (means[c] if c in means else self.value(c) for c in pair)
                total = sum(map(self.weight, pair))
                means[node] = right + (left - right) * (self.weight(pair[0]) / (total or 1))
        return means

    def answer(self, node: int) -> str:
        """What the node predicts, and the training weight behind that."""
        value, weight = self.value(node), self.weight(node)
        if self.classes is None:
            numbers = ", ".join(f"{number:.6g}" for number in value)
            return f"{numbers} (weight {_weight(weight)})"
        label = printable(self.classes[value.argmax()])
        if not weight:
            return f"{label} (no rows)"
        return f"{label} ({_weight(weight * value.max() / value.sum())} of {_weight(weight)})"


def _weight(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".") if weight >= 0.1 else f"{weight:.2g}"


def _ending(outline: Outline, node: int) -> str:
    return outline.answer(node) + ("" if outline.is_leaf(node) else " ...")


def _joined(outline: Outline, lines: list[str]) -> str:
    return "\n".join([*lines, "", SHARED_GAPS_NOTE] if outline.shares_gaps else lines)


def to_text(
    forest: Forest,
    schema: Schema,
    classes: np.ndarray | None,
    tree: int = 0,
    max_depth: int | None = None,
) -> str:
    """A line per branch, indented by depth. Dots mark a subtree that `max_depth` hides."""
    outline, lines = Outline(forest, schema, classes, tree), []
    for branch in outline.branches(max_depth):
        parts = [branch.text] if branch.depth else []
        if branch.is_end:
            parts.append(_ending(outline, branch.node))
        if parts:
            lines.append("|   " * (branch.depth - 1) + ": ".join(parts))
    return _joined(outline, lines)


def to_rules(
    forest: Forest,
    schema: Schema,
    classes: np.ndarray | None,
    tree: int = 0,
    max_depth: int | None = None,
) -> str:
    """A line per leaf, with one condition for each feature on the way to it."""
    outline, lines = Outline(forest, schema, classes, tree), []
    for branch in outline.branches(max_depth):
        if branch.is_end:
            asked = [
                f"({c.describe(schema)})" if c.missing else c.describe(schema)
                for c in branch.path.values()
            ]
            opening = f"if {' and '.join(asked)} then" if asked else "always"
            lines.append(f"{opening} {_ending(outline, branch.node)}")
    return _joined(outline, lines)
