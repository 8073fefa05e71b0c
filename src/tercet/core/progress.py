"""A progress bar on standard error."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Callable[..., Any] | None] = ContextVar("display", default=None)


@contextlib.contextmanager
def progress_shown_by(display: Callable[..., Any]) -> Iterator[None]:
    """Inside, `display(title, total)` stands in for the bar, as a worker's progress needs."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextlib.contextmanager
def progress(title: str, total: int | None, verbose: bool | int) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1, note="")`, which any thread may call. Silent unless `verbose`."""
    if not verbose:
        yield lambda steps=1, note="": None
        return
    if elsewhere := _display.get():
        with elsewhere(title, total) as advance:
            yield advance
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
