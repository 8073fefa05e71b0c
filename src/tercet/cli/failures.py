"""How a command ends: warnings and mistakes as single lines, and a traceback only for a bug."""

import contextlib
import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from tercet.cli.terminal import tell

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141
CURES = {
    errno.ENOENT: "check the path",
    errno.EISDIR: "name a file",
    errno.EACCES: "check its permissions",
    errno.ENOSPC: "free some space (existing files are unchanged)",
}


def run_guarded(command: Callable[[], Any]) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # An exception, unlike the default death, lets a half-written draft be removed.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = _warning_printer()
            status = command() or 0
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except (BrokenPipeError, SystemExit) as error:
        # Typer turns a closed pipe into a plain failure.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        _abandon_output()
        return PIPE_CLOSED
    except Exception as error:
        message = _explain(error)
        if message is None or os.environ.get("TERCET_TRACEBACK"):
            raise
        tell(f"error: {message}")
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_output()
        return getattr(error, "exit_code", FAILED)


def _warning_printer() -> Callable[..., None]:
    """Folds and batches repeat a warning, and once is enough."""
    seen = set()

    def show(message: Any, *details: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            tell(f"warning: {message}")

    return show


def _explain(error: Exception) -> str | None:
    if hasattr(error, "format_message"):
        command = getattr(getattr(error, "ctx", None), "command_path", "tercet")
        message = error.format_message()
        return f"{message if message[-1:] in '.?)' else message + '.'} See '{command} --help'."
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        cure = CURES.get(error.errno or 0)
        return where + error.strerror + (f"; {cure}" if cure else "")
    if isinstance(error, MemoryError):
        return "Out of memory: use fewer rows or columns, or a smaller model"
    # The library refuses bad data and bad settings with these.
    return str(error) if isinstance(error, ValueError | TypeError | OSError) else None


def _abandon_output() -> None:
    """Or Python would try to flush it once more at exit, and complain."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
