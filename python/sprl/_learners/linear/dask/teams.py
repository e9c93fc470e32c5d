"""Rounds of sums over blocks. The scheduler's share of a round dwarfs that of a late pass."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from dask.sizeof import sizeof

from sprl._learners.linear.dask.cluster import add, compute, few, futures_in, later

MEMORY_SHARE = 0.25  # of a worker's, for running tasks: their blocks cannot be spilled to disk
MOST_SPENT = 32  # results that wait to be freed, unless they are large
MOST_SPENT_BYTES = 1e7


class Teams:
    """Persisted blocks, grouped into as few tasks as keep every thread of a cluster busy.

    The groups are only a hint: if blocks move or are lost, Dask gathers them again.
    """

    def __init__(self, blocks: Sequence[Any]) -> None:
        futures = futures_in(blocks)
        self.client = futures[0].client if futures else None
        self.groups = [[block] for block in blocks]
        if futures:
            from distributed import wait

            wait(futures)  # type: ignore[no-untyped-call]
            self.groups = _by_worker(blocks, futures, self.client)
        self.spent: list[Any] = []

    def total(self, function: Callable[..., tuple[Any, ...]], **fixed: Any) -> Any:
        """The sum over blocks of function(block, **fixed), entry by entry."""
        tasks = few(add, [later(_sum, *group, of=function, fixed=fixed) for group in self.groups])
        if self.client is None:
            return add(*compute(*tasks))
        futures = self.client.compute(tasks, optimize_graph=False)
        sums = add(*self.client.gather(futures))
        # The message that frees a result holds up the next round's, so they are freed in batches.
        self.spent += futures
        if len(self.spent) * sizeof(sums) > MOST_SPENT_BYTES or len(self.spent) > MOST_SPENT:
            self.spent.clear()
        return sums


def _sum(*blocks: Any, of: Callable[..., tuple[Any, ...]], fixed: dict[str, Any]) -> Any:
    return reduce(add, (of(block, **fixed) for block in blocks))


def _by_worker(blocks: Sequence[Any], futures: list[Any], client: Any) -> list[list[Any]]:
    places, sizes = client.who_has(futures), client.nbytes([f.key for f in futures], summary=False)
    workers = client.scheduler_info(n_workers=-1)["workers"]
    held = defaultdict(list)
    for block in blocks:
        held[min(places.get(block.key) or [""])].append(block)

    groups = []
    for address, own in held.items():
        worker = workers.get(address, {"nthreads": len(own), "memory_limit": None})  # just lost
        room = MEMORY_SHARE * (worker["memory_limit"] or math.inf)
        waves = max(math.ceil(sum(sizes[block.key] for block in own) / room), 1)
        count = min(waves * worker["nthreads"], len(own))
        groups += [own[first::count] for first in range(count)]
    return groups
