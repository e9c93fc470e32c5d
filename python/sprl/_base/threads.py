"""Keeps NumPy's BLAS on one thread while a fit calibrates.

After any threaded call, BLAS threads spin for about 0.1 s, on the cores that the fit's own threads
need. Only the thread that set a limit can lift it: some libraries keep a limit for each thread, and
for the others threadpoolctl ignores every thread but the first. So one fit at a time holds the
limit, and fits that overlap with it leave the setting alone.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_limiting = threading.Lock()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded() -> Iterator[None]:
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_blas().limit(limits=1))
        yield
