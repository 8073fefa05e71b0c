"""Ctrl-C waits for the kernel that the main thread is compiling.

Raised inside the compiler, its exception can be lost in a callback from LLVM, or leave the
compiler's lock held, on which other threads then wait for ever.
"""

import signal
import threading
from typing import Any

from numba.core import event


class _Postponement(event.Listener):
    """Hears of the compiler's lock before it is taken, and after it is released."""

    def __init__(self) -> None:
        self._depth = 0
        self._handlers: dict[int, Any] = {}
        self._received: set[int] = set()

    def on_start(self, _: Any) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        if not self._depth:
            for number in signal.SIGINT, signal.SIGTERM:
                if callable(signal.getsignal(number)):  # any other raises nothing
                    self._handlers[number] = signal.signal(number, self._receive)
        self._depth += 1

    def _receive(self, number: int, _: Any) -> None:
        self._received.add(number)

    def on_end(self, _: Any) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        self._depth -= 1
        if not self._depth:
            while self._handlers:
                signal.signal(*self._handlers.popitem())
            while self._received:
                signal.raise_signal(self._received.pop())


def postpone_interrupts_while_compiling() -> None:
    event.register("numba:compiler_lock", _Postponement())
