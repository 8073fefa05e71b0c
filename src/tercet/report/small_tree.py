"""A tree that fits on a page: the top of the model if it is one tree, or else a tree of its own."""

from dataclasses import dataclass, field

import numpy as np

from tercet.auto.scoring import HeldOut, cross_predict
from tercet.ensemble.splits import groups_of
from tercet.plot.canvas import BLUE, GREY, readable
from tercet.plot.trees import readable_depth
from tercet.report.comparison import plainest_metric
from tercet.report.run import Run
from tercet.trees.base import Tree
from tercet.trees.cart import DecisionTreeClassifier, DecisionTreeRegressor
from tercet.trees.printing import Branch, Outline

DEPTH, MOST_ENDS, MOST_BRANCHES = 3, 16, 12
LEAST_LEAF = 0.01  # as a share of the rows


@dataclass
class Node:
    condition: str
    answer: str
    colour: str
    certainty: float | None  # the answer's share of the node's rows, for classes
    share: float  # of all the rows
    is_cut: bool  # the tree goes on below it
    children: list[Node] = field(default_factory=list)
    n_hidden: int = 0  # light branches of a wide split


@dataclass(frozen=True)
class SmallTree:
    root: Node
    is_the_model: bool
    shares_gaps: bool
    held_out: HeldOut | None  # of a tree of its own, if it could be scored

    @property
    def score(self) -> float:
        rows = self.held_out
        assert rows is not None
        return plainest_metric(rows)(rows.y, rows.predictions, rows.weights)


def small_tree(run: Run) -> SmallTree:
    model, held_out = run.model, None
    if not isinstance(model, Tree):
        sample = run.sample(np.arange(run.data.n_rows))
        kind = DecisionTreeClassifier if sample.n_classes else DecisionTreeRegressor
        model = kind(max_depth=DEPTH, min_samples_leaf=LEAST_LEAF, random_state=run.seed)
        model.fit_dataset(sample)
        if run.groups is None or groups_of(sample, run.groups).any():
            held_out = cross_predict(model, sample, run.groups, run.seed)
    outline = Outline(model.forest_, model.schema_, getattr(model, "classes_", None))
    nodes: dict[int, Node] = {}
    for branch in outline.branches(readable_depth(outline, MOST_ENDS, DEPTH)):
        nodes[branch.node] = _node(run, outline, branch)
        if branch.parent is not None and outline.weight(branch.node):
            nodes[branch.parent].children.append(nodes[branch.node])
    for node in nodes.values():
        if len(node.children) > MOST_BRANCHES:
            node.n_hidden = len(node.children) - MOST_BRANCHES
            node.children = sorted(node.children, key=lambda child: -child.share)[:MOST_BRANCHES]
    return SmallTree(nodes[outline.root], model is run.model, outline.shares_gaps, held_out)


def _condition(run: Run, outline: Outline, branch: Branch) -> str:
    """Where a gap would go is left unsaid for a column that has none."""
    if branch.parent is None or not branch.path[feature := outline.feature(branch.parent)].missing:
        return branch.text
    table = run.data.table
    has_gaps = np.isnan(table.values.data if table.is_sparse else table.feature(feature)).any()
    return branch.text if has_gaps else branch.text.removesuffix(" or missing")


def _node(run: Run, outline: Outline, branch: Branch) -> Node:
    value = outline.value(branch.node)
    share = outline.weight(branch.node) / outline.weight(outline.root)
    is_cut = branch.is_end and not outline.is_leaf(branch.node)
    asked = _condition(run, outline, branch)
    if outline.classes is None:
        return Node(asked, readable(value[0]), BLUE, None, share, is_cut)
    name = run.spelt(outline.classes.tolist()[value.argmax()])
    colour = run.colours.get(run.class_names.index(name), GREY)
    return Node(asked, name, colour, value.max() / value.sum(), share, is_cut)
