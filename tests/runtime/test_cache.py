"""The kernel cache, tried in fresh processes on a small package of its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
from demo.outer import answer
from tercet.runtime.cache import compile_seconds
print(answer(1), compile_seconds() > 0)
"""
OUTER = """
from demo.inner import OFFSET, scaled
from tercet.runtime.compiler import kernel

@kernel
def answer(x):
    return scaled(x) + OFFSET
"""
INNER = """
from tercet.runtime.compiler import helper
OFFSET = {}

@helper
def scaled(x):
    return {} * x
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/__init__.py").touch()
    (tmp_path / "demo/outer.py").write_text(OUTER)
    (tmp_path / "demo/inner.py").write_text(INNER.format(0, 2))
    return tmp_path


def start(package, cache="cache"):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package / cache)}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.Popen(
        command, cwd=package, env=environment, stdout=subprocess.PIPE, text=True
    )


def result(process):
    return process.communicate()[0].split()


def test_the_cache_is_shared_never_stale_and_survives_damage(package):
    racing = [start(package), start(package)]
    assert [result(process)[0] for process in racing] == ["2", "2"]
    assert result(start(package)) == ["2", "False"]
    (package / "demo/inner.py").write_text(INNER.format(10, 3))
    assert result(start(package)) == ["13", "True"]
    for entry in (package / "cache/tercet").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert result(start(package)) == ["13", "True"]


def test_it_runs_with_nowhere_to_write(package):
    assert result(start(package, cache="demo/outer.py/not-a-folder")) == ["2", "True"]
