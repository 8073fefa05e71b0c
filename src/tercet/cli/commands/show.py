"""`tercet show`"""

from typing import Annotated

from typer import Option

from tercet.cli.arguments import ModelPath
from tercet.cli.terminal import say


def show(
    model: ModelPath,
    *,
    rules: Annotated[bool, Option("--rules", help="Print a tree as one rule per leaf.")] = False,
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="Print a tree down to this depth only.")
    ] = None,
) -> None:
    """Print a saved model's columns, settings, scores or tree."""
    from tercet.cli import views
    from tercet.cli.saved import SavedModel

    if rules and depth:
        raise ValueError("--depth does not apply to --rules: omit one")
    saved = SavedModel.load(model)
    estimator, tree = saved.model, ""
    if hasattr(estimator, "to_rules"):
        tree = estimator.to_rules() if rules else estimator.to_text(depth)
    elif rules or depth:
        raise ValueError(
            f"--rules and --depth are for a single tree, not {type(estimator).__name__}"
        )
    say(
        views.model_text(saved),
        views.schema_text(estimator),
        views.settings_text(estimator),
        views.leaderboard_text(estimator),
        views.held_out_text(saved.summary) if saved.summary else "",
        tree.rstrip(),
    )
