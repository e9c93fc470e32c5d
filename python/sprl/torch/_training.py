"""The one training loop, and the state that it shares with a method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from sprl._base.progress import Tick
from sprl._base.types import Array, Flags, Positions
from sprl._data.targets import Targets
from sprl.torch._inputs import Inputs
from sprl.torch._networks import evaluate
from sprl.torch._steps import row_losses

Augment = Callable[[Tensor], Tensor]
WARM_UP_SHARE = 0.1  # of the epochs
EVALUATION_BATCHES = 4  # a pass that keeps no graph has room for this many batches at once


@dataclass(frozen=True)
class Batch:
    """Tensors on the device, with one entry a row."""

    rows: Tensor
    x: Tensor
    y: Tensor
    clean: Tensor


@dataclass(eq=False)
class Run:
    networks: list[nn.Module]
    optimizer: Callable[[nn.Module], Optimizer]
    scheduler: Callable[[Optimizer], LRScheduler] | None
    inputs: Inputs
    targets: Targets
    epochs: int
    batch_size: int
    augment: Augment | None
    rng: np.random.Generator
    tick: Tick

    def __post_init__(self) -> None:
        self.optimizers = [self.optimizer(network) for network in self.networks]
        self.schedulers = list(map(self.scheduler, self.optimizers)) if self.scheduler else []
        if any(isinstance(each, ReduceLROnPlateau) for each in self.schedulers):
            raise TypeError("scheduler steps with no metric, so ReduceLROnPlateau cannot serve.")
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

    def on_device(self, array: Array) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(array, dtype=dtype, device=self.inputs.device)

    def batch(self, positions: Positions) -> Batch:
        rows = self.on_device(positions)
        return Batch(rows, self.inputs.take(positions), self.y[rows], self.clean[rows])

    def view(self, batch: Batch) -> Tensor:
        """The batch's inputs under a fresh draw of the augmentation."""
        x = batch.x.clone()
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
    ) -> None:
        """One pass over `rows`, a mask or positions. Only the mean loss returns to the host."""
        for network in self.networks:
            network.train()
        values = []
        for batch in self._batches(np.flatnonzero(rows) if rows.dtype == bool else rows):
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

    def _batches(self, rows: Array) -> Iterator[Batch]:
        # Even sizes, and none of one row if that can be avoided: batch normalisation refuses it.
        count = max(1, min(math.ceil(len(rows) / self.batch_size), len(rows) // 2))
        return map(self.batch, np.array_split(self.rng.permutation(rows), count))
