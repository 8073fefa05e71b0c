"""Advancing the engine: many rounds to a call, or one at a time around a user's loss."""

import numpy as np

from tercet.boosting.engine import Engine, Trees
from tercet.boosting.losses import Loss
from tercet.data.binned import padded
from tercet.data.dataset import Dataset


class Stepper:
    def __init__(self, engine: Engine, loss: Loss, parts: list[Dataset], first_tree: int) -> None:
        self.engine, self.fit, self.loss, self.parts = engine, engine.fit, loss, parts
        self.tree = first_tree  # the next one
        starts = 0, padded(parts[0].n_rows)
        self.spans = [slice(at, at + part.n_rows) for at, part in zip(starts, parts, strict=False)]
        # A user's loss has no value, so its change is integrated from the gradients.
        self._integral = np.zeros(2)
        self._previous: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def open_round(self) -> np.ndarray:
        """Prepares the next round. Returns the summed training and validation loss, as one row."""
        if self.loss.function:
            self._apply_function()
        self.engine.run(self.tree, self.tree, True)
        return np.array([self._integral if self.loss.function else self.fit.losses[0]])

    def advance(self, n_trees: int) -> tuple[Trees, np.ndarray]:
        """Grows about `n_trees` more. Also returns the losses after each round that ends."""
        n_outputs, first = len(self.fit.scores), self.tree
        if self.loss.function:
            self.tree += n_outputs
            return self.engine.run(first, self.tree, False), self.open_round()
        self.tree += min(n_trees, self.engine.trees_per_call)
        trees = self.engine.run(first, self.tree, True)
        return trees, self.fit.losses[: self.tree // n_outputs - first // n_outputs].copy()

    def _apply_function(self) -> None:
        fit = self.fit
        for index, (part, span) in enumerate(zip(self.parts, self.spans, strict=True)):
            raw = fit.scores[:, span].copy()
            gradient, hessian = self.loss.slopes(part.y, raw)
            fit.slopes[:, span, 0] = gradient * fit.rows.weights[span]
            fit.slopes[:, span, 1] = hessian * fit.rows.weights[span]
            old_raw, old_gradient = self._previous.get(index, (raw, gradient))
            change = (gradient + old_gradient) / 2 * (raw - old_raw)
            self._integral[index] += (change * part.row_weights()).sum()
            self._previous[index] = raw, gradient
