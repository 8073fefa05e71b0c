"""Bias and variance, from refitting an estimator on resampled rows and scoring it on others.

Squared loss is bias² + variance + noise. For 0-1 loss the terms are Domingos's (2000): the main
prediction is the commonest, bias is how often it is wrong, and variance how often a fit departs
from it. The mean of B members of variance σ² and correlation ρ has variance ρσ² + (1 − ρ)σ² / B.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from tercet.core.progress import progress
from tercet.core.rules import ESTIMATOR, NONE, integer, number, one_of
from tercet.data.dataset import Dataset, ingest, ingest_like
from tercet.data.folds import hold_out
from tercet.data.targets import read_labels, read_numbers
from tercet.ensemble.members import (
    Rows,
    dataset_rows,
    fit_member,
    member_probabilities,
    member_values,
)
from tercet.ensemble.resampled import Resampled
from tercet.inspection.answers import votes
from tercet.inspection.rows import check_common, generator
from tercet.inspection.spread import Averaging, Spread
from tercet.inspection.text import listing
from tercet.runtime.ordered import in_order

SQUARED, ZERO_ONE = "squared", "0-1"
TEST_SHARE = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    loss: str
    expected_loss: float
    bias: float  # squared, under squared loss; it includes the noise where that is None
    variance: float
    net_variance: float  # what the variance adds to the loss: under 0-1 loss it also mends errors
    noise: float | None  # None without the true function
    bagging: Averaging | None  # for forests and bagging

    @property
    def note(self) -> str:
        """What the terms cannot tell."""
        if self.noise is not None:
            return ""
        return "Without the true function, noise cannot be told from bias: `bias` holds both."

    def __repr__(self) -> str:
        bias = "bias²" if self.loss == SQUARED else "bias"
        terms = {
            bias + " + noise" * (self.noise is None): self.bias,
            "variance": self.variance,
            "net variance": None if self.loss == SQUARED else self.net_variance,
            "noise": self.noise,
        }
        lines = [(name, f"{value:.4g}") for name, value in terms.items() if value is not None]
        summary = listing(f"Expected {self.loss} loss: {self.expected_loss:.4g}", lines)
        return "\n".join(map(str, filter(None, [summary, self.note, self.bagging])))


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    loss: str | None = None,
    truth: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    test_size: float = TEST_SHARE,
    train_size: int | None = None,
    n_rounds: int = 50,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Decomposition:
    """Fits `n_rounds` clones of the estimator, and splits their loss on rows that none has seen.

    `loss` is "squared" (for a classifier, of its probabilities) or "0-1", the default for classes.
    Each round trains on a bootstrap sample, or on `train_size` rows drawn without replacement.
    The test rows are X_test, or else a share `test_size` of X.

    `truth` separates noise from bias. It is the best possible prediction, as a function of rows or
    as one value for each row of X (of X_test, if that is given).
    """
    ESTIMATOR.check("estimator", estimator)
    (NONE | one_of(SQUARED, ZERO_ONE)).check("loss", loss)
    (NONE | integer(2)).check("train_size", train_size)
    integer(2).check("n_rounds", n_rounds)
    check_common(n_jobs, random_state)
    random, classify = generator(random_state), is_classifier(estimator)
    loss = loss or (ZERO_ONE if classify else SQUARED)
    if loss == ZERO_ONE and not classify:
        raise ValueError("loss='0-1' needs a classifier")
    marks = getattr(estimator, "categorical_features", None)
    data = ingest(X, y, classify=classify, categorical_features=marks, n_jobs=n_jobs)
    train, test = _split(data, X_test, y_test, test_size, random)
    if train_size is not None and train_size >= train.n_rows:
        raise ValueError(f"train_size must be below the {train.n_rows} rows that are not tested")
    rows, best = dataset_rows(test), _best_answers(truth, test, loss)

    def fit_round(seed: int) -> _Round:
        model = fit_member(estimator, _resampled(train, train_size, seed), seed)
        advance()
        return _ask(model, rows, data.classes, loss)

    tally = _Tally()
    with progress("Refitting", n_rounds, verbose) as advance:
        in_order(fit_round, tally.add, random.integers(2**31 - 1, size=n_rounds).tolist(), n_jobs)
    seen = test.y[:, None] if data.classes is None else np.eye(data.n_classes)[test.y]
    if loss == SQUARED:
        found = _squared_terms(tally.answers, _scored(seen), best)
    else:
        found = _zero_one_terms(tally.answers.mean, seen, best)
    return replace(found, bagging=tally.averaging())


def _split(
    data: Dataset, X_test: Any, y_test: Any, test_size: float, random: np.random.Generator
) -> tuple[Dataset, Dataset]:
    """Rows to draw from, and rows to score on, whose y counts the classes of `data`."""
    number(0, 1, "()").check("test_size", test_size)
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test go together: pass both or neither")
    if X_test is not None:
        if test_size != TEST_SHARE:
            raise ValueError("test_size has no effect with X_test")
        test = ingest_like(data, X_test, y_test, None, "_test")
        if (known := test.under_classes(data.classes)).n_rows < test.n_rows:
            raise ValueError("y_test holds a class that y lacks")
        return data, known
    kept, held = hold_out(data, test_size, int(random.integers(2**31)))
    if len(kept) < 2 or not len(held):
        raise ValueError(f"{data.n_rows} rows are too few to test on a share of {test_size}")
    return data.take(kept), data.take(held).under_classes(data.classes)


def _resampled(data: Dataset, size: int | None, seed: int) -> Dataset:
    random, count = np.random.default_rng([seed, 1]), data.n_rows
    if size is not None:
        return data.take(np.sort(random.choice(count, size, replace=False)))
    # As weights, so that an estimator's own folds never part the copies of a row.
    return data.with_weights(np.bincount(random.integers(count, size=count), minlength=count))


def _scored(answers: np.ndarray) -> np.ndarray:
    """Of two classes' probabilities only the second counts, as in the Brier score."""
    return answers[:, 1:] if answers.shape[1] == 2 else answers


def _best_answers(truth: Any, test: Dataset, loss: str) -> np.ndarray | None:
    """The truth for the test rows, laid out as the answers are."""
    if truth is None:
        return None
    count, rows = test.source_length, slice(None) if test.source_rows is None else test.source_rows
    truth = truth(test.source) if callable(truth) else truth
    if test.classes is not None and loss == ZERO_ONE:
        labels, codes = read_labels(truth, count, "truth")
        if strangers := set(labels.tolist()) - set(test.classes.tolist()):
            raise ValueError(f"truth holds {strangers.pop()!r}, which is not a class in y")
        return (labels[codes][rows, None] == test.classes).astype(np.float64)
    if test.n_classes < 3 and np.ndim(truth) < 2:
        return read_numbers(truth, count, "truth")[rows, None]
    shape = count, test.n_classes or 1
    if np.shape(truth) != shape:
        raise ValueError(f"truth must have the shape {shape}, not {np.shape(truth)}")
    return _scored(read_numbers(np.ravel(truth), count * shape[1], "truth").reshape(shape)[rows])


@dataclass(frozen=True)
class _Round:
    """One fit's answers for the test rows. A bagged model also gives those of its members."""

    answers: np.ndarray
    n_members: int = 0
    whole: np.ndarray | None = None  # the mean of all members
    half: Spread | None = None  # of the first half of them


def _ask(model: Any, rows: Rows, classes: np.ndarray | None, loss: str) -> _Round:
    def values() -> np.ndarray:
        if classes is None:
            return member_values(model, rows)[:, None]
        return _scored(member_probabilities(model, rows, classes))

    answers = values() if classes is None or loss == SQUARED else votes(model, rows, classes)
    if not isinstance(model, Resampled) or (n_members := len(model.seeds_)) < 2:
        return _Round(answers)
    half = Spread()
    for index in range(max(2, n_members // 2)):
        own = model._member_answers(index, rows)
        half.add(own if classes is None else _scored(own @ (model.classes_[:, None] == classes)))
    return _Round(answers, n_members, answers if loss == SQUARED else values(), half)


class _Tally:
    def __init__(self) -> None:
        self.answers, self._wholes, self._halves = Spread(), Spread(), Spread()
        self._within: list[float] = []
        self._sizes = 0, 0

    def add(self, found: _Round) -> None:
        self.answers.add(found.answers)
        if found.whole is not None and found.half is not None:
            self._wholes.add(found.whole)
            self._halves.add(found.half.mean)
            self._within.append(found.half.variance)
            self._sizes = found.n_members, found.half.count

    def averaging(self) -> Averaging | None:
        """σ² and ρ come from half of the members, so the variance of all is a real test of them."""
        if len(self._within) < 2:
            return None
        (n_members, n_half), within = self._sizes, float(np.mean(self._within))
        shared = max(0.0, self._halves.variance - within / n_half)
        correlation = shared / (shared + within) if within else 1.0
        return Averaging(n_members, shared + within, correlation, self._wholes.variance)


def _mean_square(differences: np.ndarray) -> float:
    return float(np.square(differences).sum(axis=1).mean())


def _squared_terms(answers: Spread, seen: np.ndarray, best: np.ndarray | None) -> Decomposition:
    variance, noise = answers.variance, None if best is None else _mean_square(seen - best)
    # The mean of a few rounds has a variance of its own, which is no part of the bias.
    bias = _mean_square(answers.mean - (seen if best is None else best)) - variance / answers.count
    bias = max(bias, 0.0)
    return Decomposition(
        SQUARED, bias + variance + (noise or 0), bias, variance, variance, noise, None
    )


def _zero_one_terms(shares: np.ndarray, seen: np.ndarray, best: np.ndarray | None) -> Decomposition:
    """`shares` is how often each row got each class."""

    def error(guesses: np.ndarray, right: np.ndarray) -> float:
        return float(1 - (guesses * right).sum(axis=1).mean())

    main, target = np.eye(shares.shape[1])[shares.argmax(axis=1)], seen if best is None else best
    bias, noise = error(main, target), None if best is None else error(best, seen)
    variance, net_variance = error(shares, main), error(shares, target) - bias
    return Decomposition(ZERO_ONE, error(shares, seen), bias, variance, net_variance, noise, None)
