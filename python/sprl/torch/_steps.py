"""Steps that several methods share. None of them reads a tensor's values on the host."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from sprl.torch._networks import class_logits

MIXUP = 0.3  # a mild alpha: stronger blends of two classes can land on a third


def row_losses(network: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    """Each row's cross-entropy. `labels` are class positions, or one distribution a row."""
    return nn.functional.cross_entropy(class_logits(network(x)), labels, reduction="none")


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def one_hot(labels: Tensor, n_classes: int) -> Tensor:
    return (labels[:, None] == torch.arange(n_classes, device=labels.device)).float()


def smallest_losses(losses: Tensor, clean: Tensor, drop: float) -> Tensor:
    """A mask of the clean rows, and of the noisy rows but for the share `drop` of largest loss."""
    ranks = losses.detach().masked_fill(clean, -torch.inf).argsort().argsort()
    return ranks < len(losses) - (drop * (~clean).sum()).round()


def sharpened(p: Tensor, temperature: float) -> Tensor:
    """p^(1 / temperature), normalised."""
    return (p.log() / temperature).softmax(1)


def mixed(rng: np.random.Generator, alpha: float, x: Tensor, *labels: Tensor) -> list[Tensor]:
    """Mixup: each row moves towards another by a Beta(alpha, alpha) share, folded to at most 1/2.

    Token ids cannot be blended, so they come back as they are, as does everything at alpha = 0.
    """
    if alpha == 0 or not x.is_floating_point():
        return [x, *labels]
    share, partner = rng.beta(alpha, alpha), torch.randperm(len(x), device=x.device)
    return [part.lerp(part[partner], min(share, 1 - share)) for part in (x, *labels)]
