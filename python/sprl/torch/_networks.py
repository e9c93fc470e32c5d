"""Copying, running and averaging the user's module."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sprl._base.types import Floats, Positions
from sprl.torch._inputs import Inputs


def class_logits(output: Tensor) -> Tensor:
    """One column a class. A single output z is the log-odds of the second class: (0, z)."""
    if output.ndim == 2 and output.shape[1] > 1:
        return output
    if output.ndim == 0 or output.shape[1:] not in ((), (1,)):
        raise ValueError(f"Logits must have shape (rows, classes), not {tuple(output.shape)}.")
    return nn.functional.pad(output.reshape(-1, 1), (1, 0))


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in module.parameters() if weights.requires_grad]


def sibling(module: nn.Module) -> nn.Module:
    """A copy with its last layer drawn afresh: it errs differently, yet keeps any pretraining."""
    twin = copy.deepcopy(module)
    for layer in reversed(list(twin.modules())):
        if callable(reset := getattr(layer, "reset_parameters", None)) and trainable(layer):
            reset()
            return twin
    raise ValueError("No layer of the module has reset_parameters(), so pass second_module.")


@torch.no_grad()
def evaluate(
    module: nn.Module, inputs: Inputs, batch_size: int, rows: Positions | None = None
) -> Tensor:
    """Log-probabilities of `rows`, or of all, on the device. Leaves `module` in evaluation mode."""
    module.eval()
    parts = [class_logits(module(inputs.take(some))) for some in inputs.chunks(batch_size, rows)]
    logits = torch.cat(parts)
    if not logits.isfinite().all():
        raise ValueError(
            "The logits are not finite. Check X for NaN, scale it, or lower the learning rate."
        )
    return logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(1)


def as_scores(logits: Tensor) -> Floats:
    """In a Predictor's layout, on the host."""
    scores = logits.cpu().double()
    return (scores.diff() if scores.shape[1] == 2 else scores - scores.mean(1, True)).numpy()


@torch.no_grad()
def move_towards(average: nn.Module, module: nn.Module, share: float) -> None:
    """One step of a running mean of the weights and the buffers."""
    pairs = zip(
        (*average.parameters(), *average.buffers()),
        (*module.parameters(), *module.buffers()),
        strict=True,
    )
    for old, new in pairs:
        if old.is_floating_point():
            old.lerp_(new, share)
        else:
            old.copy_(new)


class Ensemble(nn.Module):
    """The mean of its members' logits."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([class_logits(member(x.clone())) for member in self.members]).mean(0)


def joined(networks: Sequence[nn.Module]) -> nn.Module:
    return networks[0] if len(networks) == 1 else Ensemble(networks)
