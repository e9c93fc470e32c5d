"""Robust curriculum learning (Zhou, Wang and Bilmes 2021)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sprl._base.types import Flags
from sprl.torch._batches import on_host
from sprl.torch._mixup import mixed
from sprl.torch._steps import one_hot, row_losses, sharpened
from sprl.torch._survey import Evidence
from sprl.torch._training import Batch, Run
from sprl.torch.methods._base import MixupMethod, RateMethod, setting

SUPERVISED_SHARES = 0.9, 0.1  # at the start and the end of an episode
EPISODE_EPOCHS = 10


def curriculum(
    loss: Tensor, drift: Tensor, supervised: float, focus: float
) -> tuple[Tensor, Tensor]:
    """Each row's log-chance under the mixture s p + (1 - s) q, and the share of it that is s p.

    p is proportional to exp(-focus loss), q to exp(-focus drift), and s is `supervised`.
    """
    by_label = (-focus * loss).log_softmax(0) + math.log(supervised)
    by_guess = (-focus * drift).log_softmax(0) + math.log(1 - supervised)
    return torch.logaddexp(by_label, by_guess), (by_label - by_guess).sigmoid()


@dataclass(kw_only=True)
class RoCL(RateMethod, MixupMethod):
    """Each episode moves from rows of low running loss, with their given labels, to rows of steady
    output, with pseudo-labels. Rows with no label take part through their pseudo-labels.
    """

    name = "rocl"

    focus: float = setting(2.0, above=0)
    momentum: float = setting(0.9, at_least=0, below=1)
    temperature: float = setting(0.5, above=0)
    mixup: float = setting(1.0, at_least=0)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        self.labels = self.given = one_hot(run.y, run.targets.n_classes)

    def _measures(self, log_p: Tensor) -> Tensor:
        """Each row's loss under its given label, and under the mean of its past predictions."""
        return -(torch.stack([self.given, self.mean_p]) * log_p).sum(2)

    def rows(self, epoch: int) -> Flags:
        run = self.run
        if (epoch := epoch - run.warm_up) < 0:
            return run.labelled
        log_p = run.evaluate(self.network)
        if epoch == 0:
            self.mean_p = log_p.exp()
            self.running = self._measures(log_p)
        self.running.lerp_(self._measures(log_p), 1 - self.momentum)
        self.mean_p.lerp_(log_p.exp(), 1 - self.momentum)

        supervised = np.linspace(*SUPERVISED_SHARES, EPISODE_EPOCHS)[epoch % EPISODE_EPOCHS]
        loss = self.running[0].masked_fill(run.on_device(run.targets.missing), torch.inf)
        log_chance, belief = curriculum(loss, self.running[1], supervised, self.focus)
        belief = belief.masked_fill(run.clean, 1)
        self.labels = sharpened(self.mean_p, self.temperature).lerp(
            self.given.to(belief), belief[:, None]
        )

        # The largest keys under Gumbel noise are a draw without replacement.
        pool = np.flatnonzero(~run.targets.clean)
        keys = on_host(log_chance)[pool] + run.rng.gumbel(size=len(pool))
        drawn = run.targets.clean.copy()
        drawn[pool[np.argsort(-keys)[: max(2, round((1 - self.rate) * len(pool)))]]] = True
        self.trusted = run.on_device(drawn & run.labelled) & (self.labels.argmax(1) == run.y)
        return drawn

    def loss(self, batch: Batch) -> Tensor:
        x, labels = mixed(self.run.rng, self.mixup, self.run.view(batch), self.labels[batch.rows])
        return row_losses(self.network, x, labels).mean()
