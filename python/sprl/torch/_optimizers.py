"""The user's optimiser, made anew for each copy of the module."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer

from sprl.torch._networks import trainable

MakeOptimizer = Callable[[list[nn.Parameter]], Optimizer]


def optimizer_for(
    network: nn.Module, given: Optimizer | MakeOptimizer | None, original: nn.Module
) -> Optimizer:
    """`given` is a function of the parameters, or an optimiser over those of `original`."""
    if given is None:
        weights = trainable(network)
        return torch.optim.Adam(weights, fused=weights[0].device.type in ("cpu", "cuda"))
    if isinstance(given, Optimizer):
        copies = dict(zip(original.parameters(), network.parameters(), strict=True))
        if any(w not in copies for group in given.param_groups for w in group["params"]):
            raise ValueError("optimizer holds parameters that are not the module's.")
        groups = [{**g, "params": [copies[w] for w in g["params"]]} for g in given.param_groups]
        return type(given)(groups)  # type: ignore[call-arg]
    if not callable(given) or not isinstance(made := given(trainable(network)), Optimizer):
        raise TypeError(
            f"optimizer must be an optimiser, or a function from parameters to one, not {given!r}."
        )
    return made
