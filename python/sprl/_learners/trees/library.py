"""LightGBM, and the threads that it runs on.

GNU OpenMP hangs in a forked process if a thread that led a team before the fork asks for one again.
So LightGBM only ever runs on new threads, which end with the call that made them. It releases the
GIL, so they run side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from sprl._base.extras import needs_extra

Result = TypeVar("Result")


def lightgbm() -> Any:
    """The module, which is slow to import."""
    with needs_extra("table"):
        import lightgbm

    return lightgbm


def _silence() -> None:
    """LightGBM keeps a log level for each thread, which only a call with parameters can set."""
    lightgbm().Dataset(np.zeros((1, 1)), params={"verbosity": -1}).construct()


@contextmanager
def side_by_side(n_threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yields a `map` over so many new threads. On Ctrl-C it waits only for the calls under way."""
    pool = ThreadPoolExecutor(n_threads, initializer=_silence)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def on_new_thread(call: Callable[[], Result]) -> Result:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()
