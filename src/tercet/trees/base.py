"""What every single tree can do once it is grown.

`forest_` holds the one tree. A leaf's row of `values` is its class shares, or its one number.
"""

from typing import Any

import numpy as np
from scipy import sparse

from tercet.core.estimator import Classifier, Estimator, Regressor
from tercet.data.stored import require
from tercet.trees.forest import LEAF, Forest
from tercet.trees.paths import ancestry, paths_to
from tercet.trees.walking.walk import add_predictions, leaves


def check_forest(model: Any) -> None:
    """For `check_state`: each tree of `forest_` answers with one value per class, or with one."""
    forest, width = model.forest_, len(model.classes_) if isinstance(model, Classifier) else 1
    require(isinstance(forest, Forest) and forest.n_trees, "the trees are missing")
    require(forest.values.shape[1] == width, "the leaves have the wrong number of values")
    forest.check_against(model.schema_, width)


def summed_answers(model: Any, X: Any) -> np.ndarray:
    """The sum over the trees of `forest_` of each row's leaf values."""
    table = model._table(X, scan=False)
    out = np.zeros((table.n_rows, model.forest_.values.shape[1]))
    add_predictions(model.forest_, table, out, model.n_jobs, scan=table is not X)
    return out


class Tree(Estimator):
    n_jobs: int | None

    forest_: Forest

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf, as an index into `forest_.nodes`."""
        table = self._table(X)
        return leaves(self.forest_, table, self.n_jobs)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """Rows by nodes: 1 where the row passes through the node."""
        reached = self.apply(X)
        return paths_to(self.forest_, reached[:, None])

    def get_n_leaves(self) -> int:
        self._require_fitted()
        return int(self.forest_.has(LEAF).sum())

    def get_depth(self) -> int:
        """The most splits on the way to any leaf."""
        self._require_fitted()
        return int(ancestry(self.forest_)[1].max())

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as indented text, in the names of the columns and categories."""
        from tercet.trees import printing

        self._require_fitted()
        classes = getattr(self, "classes_", None)
        return printing.to_text(self.forest_, self.schema_, classes, max_depth=max_depth)

    def to_rules(self) -> str:
        """One if-then rule for each leaf."""
        from tercet.trees import printing

        self._require_fitted()
        return printing.to_rules(self.forest_, self.schema_, getattr(self, "classes_", None))

    def check_state(self) -> None:
        super().check_state()
        check_forest(self)
        require(self.forest_.n_trees == 1, "there is more than one tree")


class TreeClassifier(Tree, Classifier):
    _needs_two_classes = False
    _shares_gaps = False  # whether a row with a gap may reach several leaves

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        table, forest = self._table(X, scan=self._shares_gaps), self.forest_
        scan = table is not X and not self._shares_gaps
        if self._shares_gaps and not table.is_complete:
            return super().predict(table)
        answers = forest.nodes["child"][leaves(forest, table, self.n_jobs, scan).ravel()]
        if len(answers) < len(forest.values):
            return self.classes_.take(forest.values.take(answers, 0).argmax(axis=1))
        return self.classes_.take(forest.values.argmax(axis=1)).take(answers)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The class shares of each row's leaf."""
        return summed_answers(self, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class TreeRegressor(Tree, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        return summed_answers(self, X)[:, 0]
