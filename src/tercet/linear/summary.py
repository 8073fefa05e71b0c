"""The table of coefficients, tests and intervals that an unpenalised logistic fit can print."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from tercet.linear.inference import Inference


@dataclass(frozen=True, repr=False)
class Summary:
    """`table` is a Polars frame with one row for each estimated term of each modelled class."""

    table: Any
    log_likelihood: float
    separated: bool
    left_out: list[str]

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy()

    def __repr__(self) -> str:
        import polars as pl

        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_hide_column_data_types=True):
            lines = [str(self.table), f"Log-likelihood: {self.log_likelihood:.6g}"]
        if self.left_out:
            lines.append(f"Reference levels and redundant terms: {', '.join(self.left_out)}")
        if self.separated:
            lines.append("The classes are separated: no finite estimates or standard errors exist.")
        return "\n".join(lines)


def summarise(inference: Inference, names: list[str], classes: np.ndarray, level: float) -> Summary:
    """Wald tests and intervals. `names` has no entry for the intercept."""
    import polars as pl

    terms, order = np.array(["intercept", *names], object), np.arange(-1, len(names))
    estimate, error = inference.estimate[:, order], inference.standard_error[:, order]
    shown = ~np.isnan(estimate)
    model, term = np.nonzero(shown)
    estimate, error = estimate[shown], error[shown]
    reach = special.ndtri(0.5 + level / 2) * error
    columns = {
        "class": classes[-len(shown) :][model].tolist(),
        "term": terms[term].tolist(),
        "coefficient": estimate,
        "standard_error": error,
        "z": estimate / error,
        "p_value": 2 * special.ndtr(-np.abs(estimate / error)),
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
    left_out = terms[1:][~shown[0, 1:]].tolist()
    return Summary(pl.DataFrame(columns), inference.log_likelihood, inference.separated, left_out)
