"""Steps that several methods share. None of them reads a tensor's values on the host."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from sprl.torch._batches import Tensors
from sprl.torch._networks import logits


def row_losses(network: nn.Module, x: Tensors, labels: Tensor) -> Tensor:
    """Each row's cross-entropy. `labels` are class positions, or one distribution a row."""
    return nn.functional.cross_entropy(logits(network, x), labels, reduction="none")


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
