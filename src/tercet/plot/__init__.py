"""Pictures of fitted models. Each function takes `ax=`, and returns the Matplotlib axes."""

from tercet.plot.bars import explanation, importances
from tercet.plot.boundaries import decision_boundary
from tercet.plot.curves import learning_curve
from tercet.plot.dependence import partial_dependence
from tercet.plot.trees import tree

__all__ = [
    "decision_boundary",
    "explanation",
    "importances",
    "learning_curve",
    "partial_dependence",
    "tree",
]
