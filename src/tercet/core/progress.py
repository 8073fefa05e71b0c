"""A progress bar on standard error."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress(title: str, total: int | None, verbose: bool | int) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1, note="")`, which any thread may call. Silent unless `verbose`."""
    if not verbose:
        yield lambda steps=1, note="": None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = [
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
    ]
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        task = display.add_task(title, total=total, note="")
        yield lambda steps=1, note="": display.update(task, advance=steps, note=note)
        display.update(task, total=display.tasks[0].completed)
