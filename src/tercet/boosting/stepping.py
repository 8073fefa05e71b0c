"""Advancing the engine by some rounds.

Newton boosting on a smooth, built-in loss stays inside the kernel. A user's loss, line-searched
leaves and classic boosting take the same round one step at a time, and fill in the rest here.
"""

from dataclasses import dataclass, field

import numpy as np

from tercet.boosting.engine import Engine, Trees
from tercet.boosting.losses import Loss, ratio
from tercet.boosting.quantiles import quantile
from tercet.boosting.rounds import ADD_LEAVES, PREPARE, SLOPES, WHOLE_ROUND
from tercet.data.binned import padded
from tercet.data.dataset import Dataset


@dataclass
class Stepper:
    engine: Engine
    loss: Loss
    parts: list[Dataset]
    is_classic: bool
    tree: int  # the next one
    # A user's loss has no value, so its change is integrated from the gradients.
    _integral: np.ndarray = field(default_factory=lambda: np.zeros(2))
    _previous: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    _hessians: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        self.fit, self.weights = self.engine.fit, self.parts[0].row_weights()
        starts = 0, padded(self.parts[0].n_rows)
        self.spans = [
            slice(at, at + part.n_rows) for at, part in zip(starts, self.parts, strict=False)
        ]
        self.sets_leaves = self.loss.needs_line_search or self.is_classic
        self.in_kernel = not (self.sets_leaves or self.loss.function)

    def start(self) -> np.ndarray:
        """Prepares the next round. Returns the summed training and validation loss so far."""
        fit, loss, training = self.fit, self.loss, self.spans[0]
        if loss.huber_quantile:
            sizes = np.abs(self.parts[0].y - fit.scores[0, training])
            delta = quantile(sizes, self.weights, loss.huber_quantile) or sizes.mean()
            fit.settings.loss_parameters[:] = delta, fit.settings.loss_parameters[1] or delta
        if loss.function:
            self._apply_function()
        elif self.is_classic:
            self.engine.run(self.tree, self.tree, SLOPES)
        if self.is_classic:
            self._hessians = fit.slopes[:, training, 1].copy()
            fit.slopes[:, :, 1] = fit.rows.weights
        slopes_done = loss.function or self.is_classic
        self.engine.run(self.tree, self.tree, PREPARE if slopes_done else SLOPES | PREPARE)
        return (self._integral if loss.function else fit.losses[0]).copy()

    def advance(self, n_trees: int) -> tuple[Trees, np.ndarray]:
        """At most `n_trees` more. Also returns the losses after each round that they complete."""
        n_outputs, first = len(self.fit.scores), self.tree
        if self.in_kernel:
            self.tree += min(n_trees, self.engine.trees_per_call)
            trees = self.engine.run(first, self.tree, WHOLE_ROUND)
            return trees, self.fit.losses[: self.tree // n_outputs - first // n_outputs].copy()
        self.tree += n_outputs
        trees = self.engine.run(first, self.tree, 0 if self.sets_leaves else ADD_LEAVES)
        if self.sets_leaves:
            self._set_leaves(trees)
        return trees, self.start()[None]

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

    def _set_leaves(self, trees: Trees) -> None:
        fit, settings, training = self.fit, self.fit.settings, self.spans[0]
        in_bag: np.ndarray | float = 1.0
        if settings.subsample < 1:
            in_bag = np.unpackbits(fit.bag.view(np.uint8), bitorder="little")[training]
        for output, stop in enumerate(np.cumsum(trees.sizes)):
            own = slice(stop - trees.sizes[output], stop)
            values = self._search_leaves(output, trees.sizes[output], in_bag)
            if fit.features.monotonic.any():
                signs = fit.features.monotonic[trees.splits["feature"][own]]
                _restore_order(values, trees.nodes[own], signs)
            values = settings.learning_rate * np.clip(values, -settings.max_step, settings.max_step)
            trees.nodes["value"][own] = values
            fit.scores[output] += values.take(fit.leaf_of_row[output])

    def _search_leaves(self, output: int, size: int, in_bag: np.ndarray | float) -> np.ndarray:
        fit, training = self.fit, self.spans[0]
        leaves = fit.leaf_of_row[output, training]
        if self.loss.needs_line_search:
            residuals = self.parts[0].y - fit.scores[0, training]
            delta = fit.settings.loss_parameters[0]
            return self.loss.best_leaves(leaves, size, residuals, self.weights * in_bag, delta)
        # A smooth loss takes one Newton step along the line, which is exact for squared error.
        counts = in_bag * fit.rows.repeats[training] if len(fit.rows.repeats) else in_bag
        gradients = np.bincount(leaves, fit.slopes[output, training, 0] * counts, size)
        shrunk = np.sign(gradients) * np.maximum(np.abs(gradients) - fit.settings.l1, 0)
        return ratio(
            -shrunk, np.bincount(leaves, self._hessians[output] * counts, size) + fit.settings.l2
        )


def _restore_order(values: np.ndarray, nodes: np.ndarray, signs: np.ndarray) -> None:
    """Clips line-searched leaves so that they obey the monotonic constraints of their splits."""
    left, rows = nodes["left"].tolist(), nodes["rows"].tolist()
    splits = [node for node, child in enumerate(left) if child >= 0]
    splits.sort(key=left.__getitem__)
    for node in reversed(splits):
        first, second = left[node], left[node] + 1
        values[node] = (values[first] * rows[first] + values[second] * rows[second]) / rows[node]
    bounds = np.tile([-np.inf, np.inf], (len(left), 1))
    for node in splits:
        first, second = left[node], left[node] + 1
        bounds[first] = bounds[second] = bounds[node]
        if signs[node]:
            lower, upper = (first, second) if signs[node] > 0 else (second, first)
            middle = min(
                max((values[first] + values[second]) / 2, bounds[node, 0]), bounds[node, 1]
            )
            bounds[lower, 1] = bounds[upper, 0] = middle
    np.clip(values, bounds[:, 0], bounds[:, 1], out=values)
