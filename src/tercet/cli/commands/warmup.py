"""`tercet warmup`"""

import time


def warmup() -> None:
    """Compile everything now, so that no later command has to."""
    from tercet.cli.warming import compile_everything
    from tercet.runtime.cache import cache_folder

    began = time.perf_counter()
    compile_everything()
    print(f"Compiled code is ready in {cache_folder()} ({time.perf_counter() - began:.0f} s)")
