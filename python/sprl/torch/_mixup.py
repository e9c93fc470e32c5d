"""Mixup (Zhang et al. 2018), for the inputs that can be blended."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sprl.torch._batches import Tensors, call, map_tensors, parts_of

MIXUP = 0.3  # a mild alpha: stronger blends of two classes can land on a third
CASTS = {"to", "type", "type_as", "long", "int", "short", "char", "byte", "as_tensor", "asarray"}


def mixed(rng: np.random.Generator, alpha: float, x: Tensors, *labels: Tensor) -> list[Any]:
    """Each row moves towards another by a Beta(alpha, alpha) share, folded to at most 1/2."""
    if alpha == 0:
        return [x, *labels]
    share, partner = rng.beta(alpha, alpha), torch.randperm(len(labels[0]), device=labels[0].device)
    share = min(share, 1 - share)
    return list(map_tensors(lambda part: part.lerp(part[partner], share), (x, *labels)))


@torch.no_grad()
def can_blend(module: nn.Module, x: Tensors, n_rows: int) -> bool:
    """Whether the batch `x` holds only amounts: floats, of which `module` makes no ids."""
    for part in parts_of(x):
        if not (isinstance(part, Tensor) and part.is_floating_point()):
            return False
        if part.shape[:1] != (n_rows,):
            return False
    with _CastWatcher() as watcher:
        call(module.eval(), x)
    return not watcher.made_integers


class _CastWatcher(TorchFunctionMode):
    """Notes any cast from floats to integers, which is how a module reads ids in a float table."""

    made_integers = False

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if getattr(function, "__name__", None) in CASTS and args and _is_float(args[0]):
            is_integer = isinstance(result, Tensor) and result.dtype != torch.bool
            self.made_integers |= is_integer and not _is_float(result)
        return result


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())
