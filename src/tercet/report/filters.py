"""How the templates write scores, shares and lengths."""

import math

from tercet.io.reading.messages import counted
from tercet.plot.canvas import readable, shortened

METRIC_TITLES = {
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
    "f1": "F1",
    "brier": "Brier score",
}
SHARES = ("accuracy", "balanced_accuracy")


def _score(value: float | None, metric: str, digits: int = 4) -> str:
    if metric in SHARES:
        return _percent(value)
    return readable(value and round(value, 4) + 0 if metric == "r2" else value, digits)


def _beside(value: float, largest: float) -> str:
    """With the decimals that give the largest figure of its column three digits."""
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    return (
        f"{value:z,.{decimals}f}" if decimals < 9 and math.isfinite(value) else readable(value, 3)
    )


def _percent(share: float | None, decimals: int = 1) -> str:
    """Never 0% or 100% for what is only nearly so."""
    if share is None or math.isnan(share):
        return "–"
    step = 10.0 ** -(decimals + 2)
    if 0 < share < step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if 1e-9 < 1 - share < step / 2 else f"{share:.{decimals}%}"


def _place(value: float, scale: tuple[float, float]) -> str:
    """Where a value lies on a scale, as a CSS length."""
    low, high = scale
    return f"{min(max((value - low) / (high - low), 0), 1) if high > low else 0.5:.2%}"


FILTERS = {
    "beside": _beside,
    "counted": counted,
    "readable": readable,
    "metric_title": lambda name: METRIC_TITLES.get(name, name.replace("_", " ")),
    "percent": _percent,
    "place": _place,
    "score": _score,
    "short": shortened,
}
