import signal

import pytest
from numba.core.compiler_lock import global_compiler_lock

import tercet.core  # noqa: F401


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_until_the_compiler_is_left(number):
    before, steps = signal.signal(number, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), global_compiler_lock:
            with global_compiler_lock:
                signal.raise_signal(number)
            steps.append("compiled")
        assert steps == ["compiled"] and not global_compiler_lock.is_locked()
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)
