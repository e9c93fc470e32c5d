"""Self-paced robust learning (Zhang et al. 2020), with the library's calibration."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base import core
from sprl._base.types import Flags
from sprl._data.options import Options
from sprl._learners.pacing import History, pace
from sprl._noise.classes import KEEP_BELOW
from sprl.torch._copies import move_towards, replica
from sprl.torch._mixup import mixed
from sprl.torch._networks import logits
from sprl.torch._steps import one_hot, row_losses
from sprl.torch._training import Batch
from sprl.torch.losses import RDI, ForwardCorrection
from sprl.torch.methods._base import MixupMethod, has_settled, setting

FIRST_THRESHOLD = KEEP_BELOW / 10
REFIT_SHARE = 0.2  # of the epochs
NEWEST_SHARE = 0.2  # of the running mean of the weights, each epoch


@dataclass(kw_only=True)
class SPRL(MixupMethod):
    """Fits all rows through the estimated transition matrix and anchors the weights there, admits
    noisy rows in order of held-out doubt, then refits on the clean rows.

    The result is a running mean of the weights after each anchored epoch.
    """

    name = "sprl"

    theta: float = setting(1e-3, at_least=0)

    def loss(self, batch: Batch) -> Tensor:
        given = one_hot(batch.y, self.run.targets.n_classes)
        x, labels = mixed(self.run.rng, self.mixup, self.run.view(batch), given)
        return row_losses(self.network, x, labels).mean()

    def corrected(self, batch: Batch) -> Tensor:
        return self.correction.forward(
            logits(self.network, self.run.view(batch)), batch.y, batch.clean
        )

    def before_step(self) -> None:
        self.anchor.add_gradient(self.network)

    def result(self) -> nn.Module:
        return self.average

    def anchored_epoch(self, rows: Flags) -> None:
        if rows.sum() < 2:  # nothing is trusted yet
            self.run.epoch(self.run.labelled, self.corrected)
        else:
            self.run.epoch(rows, self.loss, self.before_step)
        self.n_averaged += 1
        move_towards(self.average, self.network, max(NEWEST_SHARE, 2 / (self.n_averaged + 1)))

    def train(self) -> tuple[History, bool]:
        run, targets = self.run, self.run.targets
        self.correction = ForwardCorrection(self.evidence.noise.transition)
        self.correction.to(run.inputs.device, torch.float32)
        for _ in range(min(run.warm_up, run.epochs - 1)):
            run.epoch(run.labelled, self.corrected)
        self.anchor = RDI(self.network, self.theta)
        self.average, self.n_averaged = replica(self.network), 0

        # A refit would make the network forget a class that no clean row has.
        refits = len(np.unique(targets.y[targets.clean])) == targets.n_classes
        paced = _PacedNetwork(self)
        n_passes = run.epochs_left - refits * int(REFIT_SHARE * run.epochs)
        history, _ = pace(paced, _schedule(n_passes), lambda: None)
        while run.epochs_left:
            self.anchored_epoch(targets.clean if refits else paced.kept)
        self.trusted = run.on_device(paced.kept)
        return history, has_settled(run.losses)


def _schedule(n_passes: int) -> Options:
    """Thresholds that grow to KEEP_BELOW within `n_passes`."""
    first = KEEP_BELOW if n_passes == 1 else FIRST_THRESHOLD
    mu = (KEEP_BELOW / first) ** (1 / max(1, n_passes - 1)) * (1 + 1e-9)  # rounding adds no pass
    return Options(lambda_init=first, lambda_max=KEEP_BELOW, mu=mu, tol=np.inf, max_iter=n_passes)


class _PacedNetwork(core.PacedModel):
    """A network under the core's loop. The w-step is one epoch."""

    def __init__(self, method: SPRL) -> None:
        super().__init__()
        self.method, self.run = method, method.run

    def select(self, threshold: float) -> int:
        admitted = self.run.noisy & (self.method.evidence.audit.losses < threshold)
        self.kept: Flags = self.run.targets.clean | admitted
        return int(self.kept.sum())

    def refit(self) -> bool:
        self.method.anchored_epoch(self.kept)
        return True

    @torch.no_grad()
    def objective(self, threshold: float) -> float:
        """J, with the losses as the last epoch met them. theta weighs against their mean."""
        each = self.run.losses[-1] + float(self.method.anchor(self.method.network))
        return float(each * self.kept.sum() - threshold * (self.kept & self.run.noisy).sum())
