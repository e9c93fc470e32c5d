"""Rows that come one item at a time, from a map-style dataset or a list."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from sprl._base.types import Positions
from sprl.torch._batches import Tensors, from_array, map_parts, without_label

Collate = Callable[[list[Any]], Any]


class Items(Dataset[Tensors]):
    """Indexed by the positions of a whole batch, so that a loader's worker also collates it."""

    names = None

    def __init__(self, dataset: Any, collate_fn: Collate | None) -> None:
        if not hasattr(dataset, "__len__"):
            raise TypeError("X is a Dataset with no __len__.")
        self.dataset, self.collate_fn = dataset, collate_fn

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, rows: Positions) -> Tensors:
        if fetch_all := getattr(self.dataset, "__getitems__", None):  # DataLoader's protocol
            items = fetch_all(rows.tolist())
        else:
            items = [self.dataset[row] for row in rows.tolist()]
        if self.collate_fn is None:
            return map_parts(_stack, *(_inputs_of(item, label_axes=0) for item in items))
        x = _inputs_of(self.collate_fn(items), label_axes=1)
        # PyTorch's default_collate turns tuples into lists.
        is_arguments = isinstance(x, list) and isinstance(items[0], tuple | list)
        return tuple(x) if is_arguments and isinstance(items[0][0], tuple) else x

    def labels(self) -> list[Any] | None:
        """Each item's label, if the items have one."""
        labels = []
        for row in range(len(self)):
            item = self.dataset[row]
            if isinstance(item, Mapping):
                label = without_label(item)[1]
            elif isinstance(item, tuple | list) and len(item) > 1:
                label = item[1]
            else:
                return None
            labels.append(label.tolist() if isinstance(label, Tensor) else label)
        return labels if any(label is not None for label in labels) else None


def _inputs_of(item: Any, label_axes: int) -> Any:
    """An item or a collated batch, without its label, which has `label_axes` axes."""
    if isinstance(item, tuple | list):
        # A second input in the label's place would be dropped without a word.
        shape = tuple(getattr(item[1], "shape", ())) if len(item) > 1 else ()
        if np.prod(shape[label_axes:]) > 1:
            raise ValueError(
                f"In (x, label), the label has shape {shape}, but must be one value a row. For "
                "several inputs, give ((x1, x2), label) or a dict."
            )
        item = item[0]
    return without_label(item)[0] if isinstance(item, Mapping) else item


def _stack(*values: Any) -> Tensor:
    tensors = [_as_tensor(value) for value in values]
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
        raise ValueError(
            f"X's items have different shapes, such as {min(shapes)} and {max(shapes)}. Pass a "
            "collate_fn that pads them."
        )
    return torch.stack(tensors)


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach()
    if (array := np.array(value)).dtype.kind not in "biuf":
        raise TypeError(
            f"X's items must hold real numbers, not {type(value).__name__}. Pass a collate_fn "
            "that turns a list of items into tensors."
        )
    return from_array(array)
