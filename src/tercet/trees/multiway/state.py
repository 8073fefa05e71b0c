"""The nodes of a growing ID3 or C4.5 tree, which also hold the state of the walk that grows it."""

import numpy as np

from tercet.runtime.structs import Struct
from tercet.trees.multiway.search import Search

NODE = np.dtype(
    [
        ("feature", "i8"),  # -1 in a leaf
        ("threshold", "f8"),
        ("cut", "i8"),  # the highest key at or under the threshold
        ("branch", "i8"),  # of its parent: a category's code, or 0 and 1 around a threshold
        ("parent", "i8"),
        ("first_child", "i8"),  # children are linked in order of branch; 0 ends the list
        ("sibling", "i8"),
        ("weight", "f8"),  # 0: no longer in the tree
        ("mistakes", "f8"),  # on the training rows, by the subtree before pruning
        # The rest describes the walk's current visit.
        ("mode", "i8"),
        ("stage", "i8"),
        ("depth", "i8"),
        ("start", "i8"),  # of its entries
        ("cursor", "i8"),  # the first entry of the next branch
        ("gaps", "i8"),
        ("stop", "i8"),
        ("free", "i8"),  # the first entry that no node on the way from the root uses
        ("last_child", "i8"),
        ("known", "f8"),  # the weight of the entries that are not gaps
        ("leaf_mistakes", "f8"),
        ("leaf_errors", "f8"),  # estimated: if it were a leaf,
        ("tree_errors", "f8"),  # as it is,
        ("raised_errors", "f8"),  # and if its heaviest child took its place
    ]
)
GROW, REPRUNE, TRIAL = range(3)
NEW, DESCENDING, ON_TRIAL = range(3)


class Growth(Struct):
    search: Search
    entries: np.ndarray  # ENTRY
    nodes: np.ndarray  # NODE
    n_nodes: np.ndarray  # one number
    class_weights: np.ndarray  # nodes by classes
    totals: np.ndarray  # per class, of the entries that were weighed last
    max_depth: int
    leaf_penalty: float
    confidence: float  # 0: no pruning
    z: float
    raises_subtrees: bool
