"""Robust early learning (Xia et al. 2021)."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from sprl.torch._training import Batch
from sprl.torch.methods._base import RateMethod, setting

MOST_RANKED = 4096  # a random sample this large places the cut to within about 1% of the weights


def _entries(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and their gradient. Of a sparse gradient, only the rows that the batch used."""
    assert weights.grad is not None
    if not weights.grad.is_sparse:
        return weights, weights.grad
    weights.grad = weights.grad.coalesce()
    return weights[tuple(weights.grad.indices())], weights.grad.values()


@torch.no_grad()
def keep_critical(parameters: Iterable[Tensor], rate: float, decay: float) -> None:
    """Sets each weight's gradient g to (1 - rate) g + decay sign(w) if |g w| is among the largest
    share 1 - rate, and else to decay sign(w). Biases and other vectors are left alone.
    """
    pairs = [_entries(w) for w in parameters if w.grad is not None and w.ndim > 1]
    if not pairs:
        return
    importances = [(w * g).abs_() for w, g in pairs]
    pool = torch.cat([importance.flatten() for importance in importances])
    if len(pool) > MOST_RANKED:
        pool = pool[torch.randint(len(pool), (MOST_RANKED,), device=pool.device)]
    cut = pool.kthvalue(min(len(pool), int(rate * len(pool)) + 1)).values
    for (w, g), importance in zip(pairs, importances, strict=True):
        g.mul_(importance.ge_(cut)).mul_(1 - rate).add_(w.sign(), alpha=decay)


@dataclass(kw_only=True)
class CDR(RateMethod):
    """Only the weights with the largest |gradient x value| follow the gradient. The rest decay."""

    name = "cdr"

    decay: float = setting(1e-3, at_least=0)

    def loss(self, batch: Batch) -> Tensor:
        return self.run.cross_entropy(batch)

    def before_step(self) -> None:
        # Full decay from the first step can flatten a network before it has learnt anything.
        keep_critical(self.network.parameters(), self.rate, self.run.warmth * self.decay)
