"""Small-loss selection."""

from dataclasses import dataclass

from torch import Tensor

from sprl.torch._steps import mean_where, row_losses, smallest_losses
from sprl.torch._training import Batch
from sprl.torch.methods._base import RateMethod


@dataclass(kw_only=True)
class SmallLoss(RateMethod):
    """In each batch, drops the share `noise_rate` of the noisy rows with the largest loss."""

    name = "small_loss"

    def loss(self, batch: Batch) -> Tensor:
        drop = self.run.warmth * self.rate
        losses = row_losses(self.network, self.run.view(batch), batch.y)
        self.trusted[batch.rows] = kept = smallest_losses(losses, batch.clean, drop)
        return mean_where(losses, kept)
