"""Work on threads whose results are used in a fixed order, without all being kept until the end."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from tercet.runtime.threads import parallel_map


def in_order[Item, Result](
    produce: Callable[[Item], Result],
    consume: Callable[[Result], Any],
    items: Iterable[Item],
    n_jobs: int | None,
) -> None:
    """Produces on threads. Each result is consumed as soon as all before it have been."""
    ready: dict[int, Result] = {}
    lock, turn = threading.Lock(), 0

    def work(task: tuple[int, Item]) -> None:
        nonlocal turn
        ready[task[0]] = produce(task[1])
        with lock:
            while turn in ready:
                consume(ready.pop(turn))
                turn += 1

    parallel_map(work, enumerate(items), n_jobs)
