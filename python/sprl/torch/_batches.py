"""A batch of inputs: one tensor, or tensors in a tuple or a dict, which may nest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from sprl._base.types import Array

Tensors: TypeAlias = Any
LABEL_KEYS = ("labels", "label")  # Hugging Face's names


def map_parts(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    """`function` of each part of `x`, and of the same part of the `others`, arranged like `x`."""
    if isinstance(x, Mapping):
        return {key: map_parts(function, x[key], *(each[key] for each in others)) for key in x}
    if isinstance(x, tuple):
        parts = [map_parts(function, *each) for each in zip(x, *others, strict=True)]
        return x._make(parts) if hasattr(x, "_make") else tuple(parts)
    return function(x, *others)


def parts_of(x: Any) -> Iterator[Any]:
    """A dict's parts come in the order of their keys, however it was written."""
    if isinstance(x, Mapping):
        x = tuple(x[key] for key in sorted(x))
    if isinstance(x, tuple):
        for part in x:
            yield from parts_of(part)
    else:
        yield x


def map_tensors(function: Callable[[Tensor], Tensor], x: Tensors) -> Tensors:
    """Whatever else a `collate_fn` put in the batch, such as texts, is left as it is."""

    def apply(part: Any) -> Any:
        if isinstance(part, list):
            return [map_tensors(function, each) for each in part]
        return function(part) if isinstance(part, Tensor) else part

    return map_parts(apply, x)


def cloned(x: Tensors) -> Tensors:
    """A copy, for a module or an augmentation that works in place."""
    return map_tensors(Tensor.clone, x)


def call(module: nn.Module, x: Tensors) -> Any:
    """A dict holds the module's keyword arguments, and a tuple its positional ones."""
    if isinstance(x, Mapping):
        return module(**x)
    return module(*x) if type(x) is tuple else module(x)


def without_label(x: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """A dict's inputs, and its label or None."""
    label = next((x[key] for key in LABEL_KEYS if key in x), None)
    return {key: part for key, part in x.items() if key not in LABEL_KEYS}, label


def from_array(array: Array) -> Tensor:
    """PyTorch has neither foreign byte orders nor long doubles."""
    dtype = np.dtype(f"{array.dtype.kind}{min(array.itemsize, 8)}")
    return torch.from_numpy(array.astype(dtype, copy=False))


def on_host(data: Any) -> Any:
    return data.detach().cpu().numpy() if isinstance(data, Tensor) else data
