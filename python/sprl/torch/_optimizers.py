"""The user's optimiser and scheduler, made anew for each copy of the module."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from sprl.torch._networks import trainable

MakeOptimizer = Callable[[list[nn.Parameter]], Optimizer]
MakeScheduler = Callable[[Optimizer], LRScheduler]


def optimizer_for(
    network: nn.Module, given: Optimizer | MakeOptimizer | None, original: nn.Module
) -> Optimizer:
    """`given` is a function of the parameters, or an optimiser over those of `original`."""
    weights = trainable(network)
    if given is None:
        adam = torch.optim.Adam(weights, fused=weights[0].device.type in ("cpu", "cuda"))
        adam.register_step_pre_hook(_make_gradients_dense)
        return adam
    if isinstance(given, Optimizer):
        return _like(given, dict(zip(original.parameters(), network.parameters(), strict=True)))
    if not callable(given) or not isinstance(made := given(weights), Optimizer):
        raise TypeError(
            f"optimizer must be an optimiser, or a function from parameters to one, not {given!r}."
        )
    if not set(_weights_of(made)) <= set(weights):
        raise ValueError(
            "optimizer must build on the parameters that it is given, because the fit trains a "
            "copy of the module. For groups, pass an optimiser over the module itself."
        )
    for group in made.param_groups:
        group.update(_settings(group))
    return made


def scheduler_for(optimizer: Optimizer, given: MakeScheduler) -> LRScheduler:
    scheduler = given(optimizer)
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError("scheduler steps with no metric, so ReduceLROnPlateau cannot serve.")
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError(
            "scheduler must build on the optimiser that it is given, because the fit makes its own."
        )
    return scheduler


def _like(given: Optimizer, copies: dict[nn.Parameter, nn.Parameter]) -> Optimizer:
    if not set(_weights_of(given)) <= set(copies):
        raise ValueError("optimizer holds parameters that are not the module's.")
    groups = [
        {**_settings(group), "params": [copies[w] for w in group["params"]]}
        for group in given.param_groups
    ]
    return type(given)(groups)  # type: ignore[call-arg]


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    """Copies, because a scheduler changes a tensor learning rate in place."""
    return copy.deepcopy({name: value for name, value in group.items() if name != "params"})


def _weights_of(optimizer: Optimizer) -> list[nn.Parameter]:
    return [weights for group in optimizer.param_groups for weights in group["params"]]


def _make_gradients_dense(optimizer: Optimizer, *_: Any) -> None:
    """Adam refuses the sparse gradients that an embedding may give."""
    for weights in _weights_of(optimizer):
        if weights.grad is not None and weights.grad.is_sparse:
            weights.grad = weights.grad.to_dense()
