"""The one training loop, and the state that it shares with a method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from sprl._base.progress import Tick
from sprl._base.types import Array, Flags, Positions
from sprl._data.targets import Targets
from sprl.torch._batches import Tensors, cloned
from sprl.torch._copies import replica
from sprl.torch._inputs import Inputs
from sprl.torch._networks import evaluate, start_training
from sprl.torch._optimizers import MakeScheduler, scheduler_for
from sprl.torch._steps import row_losses

Augment = Callable[[Tensors], Tensors]
WARM_UP_SHARE = 0.1  # of the epochs
EVALUATION_BATCHES = 4  # a pass that keeps no graph has room for this many batches at once


@dataclass(frozen=True)
class Batch:
    """Tensors on the device, with one entry a row."""

    rows: Tensor
    x: Tensors
    y: Tensor
    clean: Tensor


@dataclass(eq=False)
class Run:
    networks: list[nn.Module]
    optimizer: Callable[[nn.Module], Optimizer]
    scheduler: MakeScheduler | None
    inputs: Inputs
    targets: Targets
    epochs: int
    batch_size: int
    augment: Augment | None
    rng: np.random.Generator
    tick: Tick

    def __post_init__(self) -> None:
        self.optimizers = [self.optimizer(network) for network in self.networks]
        make = self.scheduler
        self.schedulers = [scheduler_for(each, make) for each in self.optimizers] if make else []
        self.losses: list[float] = []  # each epoch's mean over its batches
        self.labelled: Flags = ~self.targets.missing
        self.noisy: Flags = self.labelled & ~self.targets.clean
        self.y = self.on_device(self.targets.y.astype(np.int64))
        self.clean = self.on_device(self.targets.clean)

    @property
    def warm_up(self) -> int:
        """The first epochs, in which a network's losses say too little to select rows by."""
        return math.ceil(WARM_UP_SHARE * self.epochs)

    @property
    def warmth(self) -> float:
        """Rises from 0 to 1 in even steps over the warm-up."""
        return min(1, len(self.losses) / self.warm_up)

    @property
    def epochs_left(self) -> int:
        return self.epochs - len(self.losses)

    def on_copy_of(self, network: nn.Module) -> Run:
        """A run on the side, with a new optimiser, and with no scheduler or progress bar."""
        return replace(self, networks=[replica(network)], scheduler=None, tick=lambda: None)

    def on_device(self, array: Array) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(array, dtype=dtype, device=self.inputs.device)

    def batch(self, positions: Positions) -> Batch:
        return self._with_labels(positions, self.inputs.take(positions))

    def _with_labels(self, positions: Positions, x: Tensors) -> Batch:
        rows = self.on_device(positions)
        return Batch(rows, x, self.y[rows], self.clean[rows])

    def view(self, batch: Batch) -> Tensors:
        """The batch's inputs under a fresh draw of the augmentation."""
        x = cloned(batch.x)
        return x if self.augment is None else self.augment(x)

    def cross_entropy(self, batch: Batch) -> Tensor:
        """Plain training's loss, summed over the networks."""
        losses = [row_losses(network, self.view(batch), batch.y) for network in self.networks]
        return sum(losses[1:], losses[0]).mean()

    def evaluate(self, network: nn.Module, rows: Positions | None = None) -> Tensor:
        return evaluate(network, self.inputs, EVALUATION_BATCHES * self.batch_size, rows)

    def epoch(
        self,
        rows: Flags | Positions,
        loss: Callable[[Batch], Tensor],
        before_step: Callable[[], None] = lambda: None,
        passes: int = 1,
    ) -> None:
        """Passes over `rows`, a mask or positions. Only the mean loss returns to the host."""
        for network in self.networks:
            start_training(network)
        values = []
        for batch in self._batches(np.flatnonzero(rows) if rows.dtype == bool else rows, passes):
            for network in self.networks:
                network.zero_grad()
            value = loss(batch)
            value.backward()  # type: ignore[no-untyped-call]
            before_step()
            for optimizer in self.optimizers:
                optimizer.step()
            values.append(value.detach())
        self.losses.append(float(torch.stack(values).mean()))
        if not math.isfinite(self.losses[-1]):
            raise ValueError(
                f"The loss is not finite in epoch {len(self.losses)}. Check X for NaN, scale it, "
                "or lower the learning rate."
            )
        for scheduler in self.schedulers:
            scheduler.step()
        self.tick()

    def _batches(self, rows: Array, passes: int) -> Iterator[Batch]:
        # Even sizes, and none of one row if that can be avoided: batch normalisation refuses it.
        count = max(1, min(math.ceil(len(rows) / self.batch_size), len(rows) // 2))
        orders = (self.rng.permutation(rows) for _ in range(passes))
        chunks = [chunk for order in orders for chunk in np.array_split(order, count)]
        return map(self._with_labels, chunks, self.inputs.batches(chunks))
