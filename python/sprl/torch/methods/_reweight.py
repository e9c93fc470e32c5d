"""Learning to reweight examples (Ren et al. 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from sprl.torch._networks import trainable
from sprl.torch._steps import row_losses
from sprl.torch._training import Batch, Run
from sprl.torch.methods._base import Method, Outcome


def agreements(losses: Tensor, clean_loss: Tensor, weights: list[nn.Parameter]) -> Tensor:
    """The dot product of each loss's gradient with `clean_loss`'s, with no gradient formed a row.

    The gradient of e.losses is linear in e, so its product with a fixed vector has these as slopes.
    """
    goal = torch.autograd.grad(clean_loss, weights, materialize_grads=True)
    e = torch.zeros_like(losses, requires_grad=True)
    slopes = torch.autograd.grad(losses, weights, e, create_graph=True, materialize_grads=True)
    product = torch.stack([(a * b).sum() for a, b in zip(slopes, goal, strict=True)]).sum()
    return torch.autograd.grad(product, e, retain_graph=True)[0]


def row_weights(agreement: Tensor, clean: Tensor) -> Tensor:
    """1 on clean rows. On noisy rows the agreement, clipped at 0 and scaled to a mean of 1."""
    clipped = agreement.clamp(min=0).masked_fill(clean, 0)
    shares = clipped / clipped.sum().clamp(min=torch.finfo(clipped.dtype).tiny)
    return (shares * (~clean).sum()).masked_fill(clean, 1)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cudnn.flags() would also read the old TF32 setting, which fails once the new one is used."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


@dataclass(kw_only=True)
class Reweight(Method):
    """Weighs each noisy row by how well its gradient agrees with that of a batch of clean rows."""

    name = "reweight"

    def fit(self, run: Run) -> Outcome:
        self.clean_rows = np.flatnonzero(run.targets.sampled)
        if len(self.clean_rows) < 2:
            raise ValueError('method="reweight" needs at least 2 clean rows.')
        return super().fit(run)

    def loss(self, batch: Batch) -> Tensor:
        run = self.run
        guide = run.batch(run.rng.permutation(self.clean_rows)[: run.batch_size])
        # The fused kernels for attention and recurrence have no second derivative.
        with sdpa_kernel(SDPBackend.MATH), _without_cudnn():
            clean_loss = row_losses(self.network, run.view(guide), guide.y).mean()
            losses = row_losses(self.network, run.view(batch), batch.y)
        weights = row_weights(agreements(losses, clean_loss, trainable(self.network)), batch.clean)
        self.trusted[batch.rows] = weights > 0
        return (weights * losses).mean()
