"""Carrying a worker's progress and warnings to the client."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from distributed import Client, get_worker

from tercet.cluster.workers import POLL_SECONDS
from tercet.core.progress import progress


@contextlib.contextmanager
def sent_progress(topic: str, title: str, total: int | None) -> Iterator[Callable[..., None]]:
    """On a worker, in place of the bar: a few events a second."""
    worker, unsent, last_note, sent_at = get_worker(), 0, "", 0.0

    def send() -> None:
        nonlocal unsent, sent_at
        worker.log_event(topic, [title, total, unsent, last_note])
        unsent, sent_at = 0, time.monotonic()

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal unsent, last_note
        unsent, last_note = unsent + steps, note
        if time.monotonic() > sent_at + POLL_SECONDS:
            send()

    yield advance
    send()


@contextlib.contextmanager
def shown_progress(client: Client, topic: str) -> Iterator[Callable[[], None]]:
    """On the client. Yields a function that brings the bar up to date with the events."""
    with contextlib.ExitStack() as bar:
        shown: Any = None
        advance: Any = None
        seen = 0.0

        def refresh() -> None:
            nonlocal shown, advance, seen
            for stamp, (title, total, steps, note) in client.get_events(topic):
                if stamp > seen:
                    if title != shown:
                        bar.close()
                        shown, advance = title, bar.enter_context(progress(title, total, True))
                    advance(steps, note)
                    seen = stamp

        yield refresh


def with_warnings(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any]]:
    """On a worker: the result, and the warnings on the way to it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = function(*arguments)
    return result, [w.message for w in caught if issubclass(w.category, UserWarning)]


def warned(outcome: tuple[Any, list[Any]]) -> Any:
    """On the client: the result of `with_warnings`, once its warnings are repeated here."""
    for warning in outcome[1]:
        warnings.warn(warning, stacklevel=2)
    return outcome[0]
