"""Copies of a network, which share its frozen weights."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from sprl.torch._batches import Tensors, call
from sprl.torch._networks import trainable


def replica(module: nn.Module) -> nn.Module:
    frozen = {id(weights): weights for weights in module.parameters() if not weights.requires_grad}
    return copy.deepcopy(module, memo=frozen)


@torch.no_grad()
def sibling(module: nn.Module, x: Tensors) -> nn.Module:
    """A replica with its last layer drawn afresh: it errs differently, yet keeps any pretraining.

    That is the last trainable layer to run on the batch `x` whose initial weights are random.
    """
    twin = replica(module)
    for layer in reversed(_in_order_of_use(twin, x)):
        first, second = _drawn_afresh(layer), _drawn_afresh(layer)
        if not all(map(torch.equal, first, second)):
            # The user's seed may be the fit's, and then one of the draws can repeat theirs.
            repeats = all(map(torch.equal, first, trainable(layer)))
            for weights, drawn in zip(trainable(layer), second if repeats else first, strict=True):
                weights.copy_(drawn)
            return twin
    raise ValueError(
        "No trainable layer of the module has a random reset_parameters(), so pass second_module."
    )


def _in_order_of_use(module: nn.Module, x: Tensors) -> list[nn.Module]:
    """The layers that can be reset: those that `x` never calls, then the others as they finish."""
    layers = [m for m in module.modules() if hasattr(m, "reset_parameters") and trainable(m)]
    hooks = [m.register_forward_hook(lambda layer, *_: layers.append(layer)) for m in layers]
    call(module.eval(), x)
    for hook in hooks:
        hook.remove()
    # A container's reset would redraw every layer in it, so it is the last resort.
    return sorted(layers, key=lambda layer: not any(map(trainable, layer.children())))


def _drawn_afresh(layer: nn.Module) -> list[nn.Parameter]:
    fresh = copy.deepcopy(layer)
    fresh.reset_parameters()  # type: ignore[operator]
    return trainable(fresh)


@torch.no_grad()
def move_towards(average: nn.Module, module: nn.Module, share: float) -> None:
    """One step of a running mean of the trainable weights and the buffers."""
    for mean, weights in zip(trainable(average), trainable(module), strict=True):
        mean.lerp_(weights, share)
    buffers: dict[str, Tensor] = dict(module.named_buffers())
    for name, old in average.named_buffers():
        new = buffers.get(name)
        if new is None or new.shape != old.shape:  # a cache, which each copy keeps for itself
            continue
        if old.is_floating_point():  # The mean of infinities, as in a mask, would be NaN.
            new = torch.where(old.isfinite() & new.isfinite(), old.lerp(new, share), new)
        old.copy_(new)
