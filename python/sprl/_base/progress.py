"""The progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 2.0

Tick = Callable[[], object]


def _is_watched() -> bool:
    # sys.stderr may be None, or any object that can write, such as an adapter to a log.
    in_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return in_terminal or "ipykernel" in sys.modules


@contextmanager
def progress_bar(
    progress: bool | None, total: int | None = None, unit: str = "pass"
) -> Iterator[Tick]:
    """Yields a function to call after each step.

    With `progress=None`, the bar appears only in a terminal or notebook, once the work proves long.
    """
    if not (_is_watched() if progress is None else progress):
        yield lambda: None
        return

    shown_from = time.monotonic() + (0 if progress else QUIET_SECONDS)
    bar, steps = None, 0

    def tick() -> None:
        nonlocal bar, steps
        steps += 1
        if bar is not None:
            bar.update()
        elif time.monotonic() >= shown_from:
            from tqdm import tqdm  # slower to import than a small fit is to run

            bar = stack.enter_context(
                tqdm(desc="sprl", total=total, initial=steps, unit=unit, leave=bool(progress))
            )

    with ExitStack() as stack:
        yield tick
