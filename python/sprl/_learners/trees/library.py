"""LightGBM, and the threads that it runs on.

GNU OpenMP hangs in a forked process if a thread that led a team before the fork asks for one again.
So every LightGBM call is told to use one thread, and work is shared out over Python threads that
last no longer than the call. LightGBM releases the GIL.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sprl._base.extras import needs_extra

ONE_THREAD = {"num_threads": 1}


def lightgbm() -> Any:
    """The module, which is slow to import."""
    with needs_extra("table"):
        import lightgbm

    return lightgbm


@contextmanager
def side_by_side(n_threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yields a `map` over so many threads. On Ctrl-C it waits only for the calls under way."""
    if n_threads == 1:
        yield map
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def load_boosters(models: tuple[str, ...]) -> list[Any]:
    """Parsing takes no thread count, so it runs on a new thread, which has never led a team."""
    booster = lightgbm().Booster
    with ThreadPoolExecutor(1) as pool:
        return list(pool.map(lambda model: booster(model_str=model), models))
