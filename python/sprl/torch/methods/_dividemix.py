"""DivideMix (Li, Socher and Hoi 2020)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base.types import Flags
from sprl.torch._batches import Tensors, cloned
from sprl.torch._mixup import mixed
from sprl.torch._networks import logits, start_training
from sprl.torch._steps import mean_where, one_hot, sharpened
from sprl.torch._survey import Evidence
from sprl.torch._training import Batch, Run
from sprl.torch.methods._base import MixupMethod, RateMethod, setting

EM_STEPS = 10
LEAST_VARIANCE = 5e-4  # of losses scaled to [0, 1]
RAMP_EPOCHS = 16


def chance_of_low_loss(losses: Tensor, high_share: float) -> Tensor:
    """Fits two Gaussians by EM, from a split at `high_share`. Returns the lower one's posterior."""
    x = (losses - losses.min()) / (losses.max() - losses.min()).clamp(min=1e-12)
    low = (x.argsort().argsort() < (1 - high_share) * len(x)).to(x)
    posterior = torch.stack([low, 1 - low])
    for _ in range(EM_STEPS):
        mass = posterior.sum(1, keepdim=True) + 1e-6
        mean = (posterior * x).sum(1, keepdim=True) / mass
        squares = (x - mean).square()
        variance = (posterior * squares).sum(1, keepdim=True) / mass + LEAST_VARIANCE
        posterior = (mass.log() - (variance.log() + squares / variance) / 2).softmax(0)
    ordered = (mean[0] <= mean[1]) | (mass[1] < 1)
    return torch.where(ordered, posterior[0], posterior[1])


def refined(
    given: Tensor, chance: Tensor, own: Tensor, other: Tensor, temperature: float
) -> Tensor:
    """A likely label is blended with the network's own prediction; else both networks guess."""
    chance = chance[:, None]
    blend = torch.where(chance > 0.5, chance * given + (1 - chance) * own, (own + other) / 2)
    return sharpened(blend, temperature)


@torch.no_grad()
def guess(network: nn.Module, views: list[Tensors]) -> Tensor:
    return torch.stack([logits(network, cloned(x)).softmax(1) for x in views]).mean(0)


@dataclass(kw_only=True)
class DivideMix(RateMethod, MixupMethod):
    """Two networks. A mixture on each one's losses tells the other which labels to keep; the other
    rows, and those with no label, get guessed labels under a squared loss.
    """

    name = "dividemix"
    loss_name = "mixmatch"
    n_networks = 2

    unlabelled_weight: float = setting(25.0, at_least=0)
    temperature: float = setting(0.5, above=0)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        self.prior = self.run.on_device(evidence.class_shares)
        self.noisy_rows = self.run.on_device(np.flatnonzero(self.run.noisy))

    def _divide(self, network: nn.Module) -> Tensor:
        losses = nn.functional.nll_loss(self.run.evaluate(network), self.run.y, reduction="none")
        chance = self.run.clean.to(losses)
        if len(self.noisy_rows):
            chance[self.noisy_rows] = chance_of_low_loss(losses[self.noisy_rows], self.rate)
        return chance

    def rows(self, epoch: int) -> Flags:
        self.warming_up = (epoch := epoch - self.run.warm_up) < 0
        if self.warming_up:
            return self.run.labelled
        self.chances = [self._divide(network) for network in reversed(self.run.networks)]
        self.trusted = torch.maximum(*self.chances) > 0.5
        self.ramp = min(1, epoch / RAMP_EPOCHS)
        return np.ones_like(self.run.labelled)

    def loss(self, batch: Batch) -> Tensor:
        run = self.run
        if self.warming_up:
            return run.cross_entropy(batch)
        views = [run.view(batch) for _ in range(1 if run.augment is None else 2)]
        # As in the authors' code, a network guesses in training mode for itself, and in evaluation
        # mode for its peer.
        for_peer = [guess(network.eval(), views) for network in run.networks]
        given, losses = one_hot(batch.y, len(self.prior)), []
        for k, network in enumerate(run.networks):
            start_training(network)
            chance = self.chances[k][batch.rows]
            own = guess(network, views)
            labels = refined(given, chance, own, for_peer[1 - k], self.temperature)
            blends = [mixed(run.rng, self.mixup, cloned(x), labels) for x in views]
            log_p = torch.cat([logits(network, x) for x, _ in blends]).log_softmax(1)
            labels = torch.cat([blended for _, blended in blends])
            losses.append(self._mixmatch(log_p, labels, (chance > 0.5).repeat(len(views))))
        return losses[0] + losses[1]

    def _mixmatch(self, log_p: Tensor, labels: Tensor, kept: Tensor) -> Tensor:
        entropy = mean_where(-(labels * log_p).sum(1), kept)
        squares = mean_where((log_p.exp() - labels).square().mean(1), ~kept)
        # KL from the classes' shares to the batch's mean prediction: no class may vanish.
        balance = (
            self.prior * (self.prior.log() - log_p.T.logsumexp(1) + math.log(len(log_p)))
        ).sum()
        return entropy + self.ramp * self.unlabelled_weight * squares + balance
