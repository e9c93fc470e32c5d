"""Early-learning regularisation (Liu et al. 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sprl.torch import losses
from sprl.torch._networks import logits
from sprl.torch._steps import one_hot
from sprl.torch._survey import Evidence
from sprl.torch._training import Batch, Run
from sprl.torch.methods._base import Method, setting


@dataclass(kw_only=True)
class ELR(Method):
    """Cross-entropy + strength log(1 - p.t), with t a running mean of a noisy row's predictions.

    A clean row's t is its label, so that an early mistake cannot outvote it.
    """

    name = "elr"
    loss_name = "elr"

    strength: float = setting(3.0, at_least=0)
    momentum: float = setting(0.7, at_least=0, below=1)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        shape = len(run.inputs), run.targets.n_classes
        self.memories = [
            losses.ELR(*shape, self.strength, self.momentum).to(run.inputs.device)
            for _ in run.networks
        ]

    def remembered(self, k: int, batch: Batch, p: Tensor) -> tuple[Tensor, Tensor]:
        """The given labels, one-hot, and network k's t after it has taken in `p`."""
        given = one_hot(batch.y, p.shape[1])
        t = self.memories[k].update(batch.rows, p)
        return given, torch.where(batch.clean[:, None], given, t)

    def regularised(self, log_p: Tensor, labels: Tensor, t: Tensor) -> Tensor:
        return (self.memories[0].penalty(log_p.exp(), t) - (labels * log_p).sum(1)).mean()

    def loss(self, batch: Batch) -> Tensor:
        log_p = logits(self.network, self.run.view(batch)).log_softmax(1)
        return self.regularised(log_p, *self.remembered(0, batch, log_p.exp()))
