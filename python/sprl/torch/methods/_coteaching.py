"""Co-teaching (Han et al. 2018)."""

from dataclasses import dataclass

from torch import Tensor

from sprl.torch._steps import mean_where, row_losses, smallest_losses
from sprl.torch._training import Batch
from sprl.torch.methods._base import RateMethod


@dataclass(kw_only=True)
class CoTeaching(RateMethod):
    """Two networks. In each batch, each learns from the rows where the other's loss is small."""

    name = "coteaching"
    n_networks = 2

    def loss(self, batch: Batch) -> Tensor:
        drop = self.run.warmth * self.rate
        first, second = (
            row_losses(net, self.run.view(batch), batch.y) for net in self.run.networks
        )
        for_second, for_first = (smallest_losses(v, batch.clean, drop) for v in (first, second))
        self.trusted[batch.rows] = for_first | for_second
        return mean_where(first, for_first) + mean_where(second, for_second)
