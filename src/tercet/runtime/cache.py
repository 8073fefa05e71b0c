"""The disk cache of compiled kernels: never stale, never fatal.

An entry's name is a hash of all that decides its machine code, including the source of every
module that the kernel's module imports from its own package. Entries carry a checksum and appear
by rename, with no shared index, so processes may fill one folder at once. Any failure is a miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

CHECKSUM_BYTES = 32
IMPORT = re.compile(rb"^from ([\w.]+) import (\([^)]*\)|.*)|^import ([\w.]+)", re.MULTILINE)

_compiling = {"seconds": 0.0, "announced": False}


def compile_seconds() -> float:
    """Time that this process has spent compiling, for callers that keep a time budget."""
    return _compiling["seconds"]


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "tercet") if chosen else platformdirs.user_cache_path("tercet")


@functools.cache
def _read_module(name: str) -> tuple[bytes, tuple[str, ...]]:
    """A module's source hash, and the modules of its own package that it imports."""
    path = getattr(sys.modules[name], "__file__", None)
    try:
        source = Path(path or "").read_bytes()
    except OSError:  # without the source, no other process may trust this one's code
        return uuid.uuid4().bytes, ()
    package = name.partition(".")[0]
    mentioned = set()
    for parent, members, plain in IMPORT.findall(source):
        module = (parent or plain).decode()
        if module.partition(".")[0] == package:
            mentioned.add(module)
            mentioned.update(f"{module}.{word}" for word in re.findall(r"\w+", members.decode()))
    return hashlib.sha256(source).digest(), tuple(mentioned & sys.modules.keys() - {package})


@functools.cache
def _source_hash(module: str) -> str:
    reached, pending = set(), [module]
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += _read_module(name)[1]
    return hashlib.sha256(b"".join(_read_module(name)[0] for name in sorted(reached))).hexdigest()


class KernelCache(NullCache):
    """Stands in for Numba's cache on one dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        # Hashed at import, so that a later edit cannot label the code that is already loaded.
        self._sources = _source_hash(function.__module__)
        self._missed_at = 0.0

    def _path(self, signature: Any, context: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__
        settings = context.codegen().magic_tuple(), config.BOUNDSCHECK, int(config.OPT)
        key = repr((self._sources, [str(part) for part in signature], versions, settings))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            entry = self._path(signature, context).read_bytes()
            checksum, payload = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        if not _compiling["announced"] and sys.stderr is not None and sys.stderr.isatty():
            print("tercet: compiling for this CPU; later runs skip this step", file=sys.stderr)
        _compiling["announced"] = True
        self._missed_at = time.perf_counter()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        _compiling["seconds"] += time.perf_counter() - self._missed_at
        payload = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            path = self._path(signature, compiled.target_context)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
