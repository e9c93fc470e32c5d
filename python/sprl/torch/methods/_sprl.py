"""Self-paced robust learning (Zhang et al. 2020), with the library's calibration."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base import core
from sprl._base.types import Flags
from sprl._data.options import Options
from sprl._learners.pacing import History, pace
from sprl.torch._copies import move_towards, replica
from sprl.torch._mixup import mixed
from sprl.torch._networks import logits, trainable
from sprl.torch._refit import choose_held_out, posterior_labels, refit_rows, refit_share, refitted
from sprl.torch._steps import one_hot, row_losses
from sprl.torch._survey import MOST_DOUBT, Evidence
from sprl.torch._training import Batch, Run
from sprl.torch.losses import RDI, ForwardCorrection
from sprl.torch.methods._base import MixupMethod, has_settled, setting

FIRST_THRESHOLD = MOST_DOUBT / 10
RELABELLED_SHARE = 0.2  # of the epochs
NEWEST_SHARE = 0.2  # of the running mean of the weights, each epoch


@dataclass(kw_only=True)
class SPRL(MixupMethod):
    """Fits the rows through the estimated transition matrix and anchors the weights there, admits
    noisy rows in order of held-out doubt, refits on the clean rows as far as they support it, and
    ends on every row's posterior label.

    The result is a running mean of the weights after each epoch of the last phase.
    """

    name = "sprl"

    theta: float = setting(1e-3, at_least=0)

    def start(self, run: Run, evidence: Evidence) -> None:
        super().start(run, evidence)
        self.labels = one_hot(run.y, run.targets.n_classes)
        self.correction = ForwardCorrection(evidence.transition)
        self.correction.to(run.inputs.device, torch.float32)
        self.held_out = choose_held_out(run) if run.epochs > 1 else np.zeros_like(run.labelled)

    def train(self) -> tuple[History, bool]:
        run = self.run
        n_relabelled = math.ceil(RELABELLED_SHARE * run.epochs) if self.held_out.any() else 0
        for _ in range(min(run.warm_up, run.epochs - n_relabelled - 1)):
            self.corrected_epoch()
        self.weights = nn.ParameterList(trainable(self.network))
        self.anchor = RDI(self.weights, self.theta)
        self.average, self.n_averaged = replica(self.network), 0

        paced = _PacedNetwork(self)
        history, _ = pace(paced, _schedule(run.epochs_left - n_relabelled), lambda: None)
        converged = has_settled(run.losses[-len(history.threshold) :])
        self.trusted = run.on_device(paced.kept)

        if n_relabelled:
            self.refit_and_relabel()
        for _ in range(n_relabelled):
            self.anchored_epoch(run.labelled)
        return history, converged

    def corrected_epoch(self) -> None:
        def loss(batch: Batch) -> Tensor:
            z = logits(self.network, self.run.view(batch))
            return self.correction.forward(z, batch.y, batch.clean)

        self.run.epoch(self.run.labelled & ~self.held_out, loss)

    def anchored_epoch(self, rows: Flags) -> None:
        if rows.sum() < 2:  # nothing is trusted yet
            self.corrected_epoch()
        else:
            self.run.epoch(rows, self.loss, self.before_step)
        self.n_averaged += 1
        move_towards(self.average, self.network, max(NEWEST_SHARE, 2 / (self.n_averaged + 1)))

    def refit_and_relabel(self) -> None:
        """Blends the average with its refit: the logits for the labels, the weights to go on."""
        run, rows = self.run, np.flatnonzero(self.run.labelled)
        log_p = run.evaluate(self.average, rows)
        trusted = refit_rows(run, self.evidence)
        if share := refit_share(run, self.average, trusted, np.flatnonzero(self.held_out)):
            refit = refitted(run, self.average, trusted)
            log_p.lerp_(run.evaluate(refit, rows), share)
            move_towards(self.average, refit, share)
        move_towards(self.network, self.average, 1)
        self.n_averaged = 0
        at = run.on_device(rows)
        self.labels[at] = posterior_labels(log_p.softmax(1), run.y[at], run.clean[at]).float()

    def loss(self, batch: Batch) -> Tensor:
        x, labels = mixed(self.run.rng, self.mixup, self.run.view(batch), self.labels[batch.rows])
        return row_losses(self.network, x, labels).mean()

    def before_step(self) -> None:
        self.anchor.add_gradient(self.weights)

    def result(self) -> nn.Module:
        return self.average


def _schedule(n_passes: int) -> Options:
    """Thresholds that grow to MOST_DOUBT within `n_passes`."""
    first = MOST_DOUBT if n_passes == 1 else FIRST_THRESHOLD
    mu = (MOST_DOUBT / first) ** (1 / max(1, n_passes - 1)) * (1 + 1e-9)  # rounding adds no pass
    return Options(lambda_init=first, lambda_max=MOST_DOUBT, mu=mu, tol=np.inf, max_iter=n_passes)


class _PacedNetwork(core.PacedModel):
    """A network under the core's loop. The w-step is one epoch."""

    def __init__(self, method: SPRL) -> None:
        super().__init__()
        self.method, self.run = method, method.run

    def select(self, threshold: float) -> int:
        admitted = self.run.noisy & (self.method.evidence.doubt < threshold)
        self.kept: Flags = self.run.targets.clean | admitted
        return int(self.kept.sum())

    def refit(self) -> bool:
        self.method.anchored_epoch(self.kept & ~self.method.held_out)
        return True

    @torch.no_grad()
    def objective(self, threshold: float) -> float:
        """J, with the losses as the last epoch met them. theta weighs against their mean."""
        each = self.run.losses[-1] + float(self.method.anchor(self.method.weights))
        return float(each * self.kept.sum() - threshold * (self.kept & self.run.noisy).sum())
