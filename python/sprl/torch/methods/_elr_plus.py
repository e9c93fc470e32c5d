"""ELR+ (Liu et al. 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sprl.torch._batches import cloned
from sprl.torch._copies import move_towards, replica
from sprl.torch._mixup import mixed
from sprl.torch._networks import logits
from sprl.torch._survey import Evidence
from sprl.torch._training import Batch, Run
from sprl.torch.methods._base import MixupMethod, setting
from sprl.torch.methods._elr import ELR


@dataclass(kw_only=True)
class ELRPlus(ELR, MixupMethod):
    """ELR with mixup and two networks. Each one's t follows the other's averaged weights."""

    name = "elr+"
    n_networks = 2

    averaging: float = setting(0.997, at_least=0, below=1)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        self.averages = [replica(network).eval() for network in run.networks]
        self.steps = 0

    def loss(self, batch: Batch) -> Tensor:
        run, losses = self.run, []
        self.steps += 1
        # The window grows with the steps, so that the initial weights are soon forgotten.
        share = max(1 - self.averaging, 10 / (9 + self.steps))
        for average, network in zip(self.averages, run.networks, strict=True):
            move_towards(average, network, share)
        for k, network in enumerate(run.networks):
            x = run.view(batch)
            with torch.no_grad():
                p = logits(self.averages[1 - k], cloned(x)).softmax(1)
            x, labels, t = mixed(run.rng, self.mixup, x, *self.remembered(k, batch, p))
            losses.append(self.regularised(logits(network, x).log_softmax(1), labels, t))
        return losses[0] + losses[1]
