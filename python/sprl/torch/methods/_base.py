"""What every method has in common: a survey of the noise, then its own epochs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from sprl._base.scalars import check_number
from sprl._base.types import Flags
from sprl._learners.pacing import History
from sprl.torch._batches import on_host
from sprl.torch._mixup import MIXUP, can_blend
from sprl.torch._networks import joined
from sprl.torch._survey import Evidence, survey
from sprl.torch._training import Batch, Run

SETTLED_LOSS = 0.01  # a change in the mean loss, in nats a row


def has_settled(losses: Sequence[float]) -> bool:
    """Whether the last tenth of these epochs had about the mean loss of the tenth before."""
    size = math.ceil(len(losses) / 10)
    if len(losses) < 2:
        return False
    return bool(abs(np.mean(losses[-size:]) - np.mean(losses[-2 * size : -size])) < SETTLED_LOSS)


def setting(default: float | None, **bounds: float) -> Any:
    """A number that the user may set, within `check_number`'s bounds."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True)
class Outcome:
    module: nn.Module
    selected: Flags
    history: History
    converged: bool
    evidence: Evidence


@dataclass(kw_only=True)
class Method(ABC):
    """The fields are a method's settings. `fit` gives each run its own copy, to keep state in."""

    name: ClassVar[str]
    loss_name: ClassVar[str] = "logistic"
    n_networks: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for option in fields(self):
            if (value := getattr(self, option.name)) is not None or option.default is not None:
                check_number(option.name, value, **option.metadata)

    def start(self, run: Run, evidence: Evidence) -> None:
        self.run, self.evidence = run, evidence
        self.network = run.networks[0]
        self.trusted = run.on_device(run.labelled)  # rows whose given label was last trained on

    def rows(self, epoch: int) -> Flags:
        """Prepares an epoch, and returns the rows that it trains on."""
        return self.run.labelled

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The batch's loss, summed over the networks."""

    def before_step(self) -> None:  # noqa: B027
        """Runs between the backward pass and the optimiser's step."""

    def result(self) -> nn.Module:
        return joined(self.run.networks)

    def train(self) -> tuple[History, bool]:
        """Runs the epochs. Returns their history, and whether the loss had settled."""
        run, counts = self.run, []
        for epoch in range(run.epochs):
            run.epoch(self.rows(epoch), self.loss, self.before_step)
            counts.append(int(self.trusted.sum()))
        history = History(np.array(run.losses), np.full(len(counts), np.inf), np.array(counts))
        return history, has_settled(run.losses)

    def fit(self, run: Run) -> Outcome:
        self.start(run, survey(run))
        history, converged = self.train()
        return Outcome(self.result(), on_host(self.trusted), history, converged, self.evidence)


@dataclass(kw_only=True)
class RateMethod(Method):
    """A method that needs the share of wrong labels among the noisy rows. None estimates it."""

    noise_rate: float | None = setting(None, at_least=0, below=1)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        self.rate = evidence.audit.noise_rate if self.noise_rate is None else self.noise_rate
        self.noise_rate = self.rate  # so that the model's params show the value in effect


@dataclass(kw_only=True)
class MixupMethod(Method):
    """A method that blends pairs of rows, if their inputs are amounts."""

    mixup: float = setting(MIXUP, at_least=0)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        rows = np.arange(2)
        if self.mixup and not all(
            can_blend(network, run.inputs.take(rows), len(rows)) for network in run.networks
        ):
            self.mixup = 0.0  # which the model's params then show
