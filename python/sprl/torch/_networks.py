"""Running the user's module, and reading its output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sprl._base.types import Floats, Positions
from sprl.torch._batches import Tensors, call, cloned, parts_of
from sprl.torch._inputs import Inputs


def class_logits(output: Any) -> Tensor:
    """One column a class. A single output z is the log-odds of the second class: (0, z)."""
    z = _logits_in(output)
    if z.ndim == 2 and z.shape[1] > 1:
        return z
    if z.ndim == 0 or z.shape[1:] not in ((), (1,)):
        raise ValueError(f"Logits must have shape (rows, classes), not {tuple(z.shape)}.")
    return nn.functional.pad(z.reshape(-1, 1), (1, 0))


def _logits_in(output: Any) -> Tensor:
    z = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if not isinstance(z, Tensor):
        raise TypeError(
            'The module must return a tensor of logits, or hold one as .logits or ["logits"], '
            f"but it returned a {type(output).__name__} without one."
        )
    return z


def logits(module: nn.Module, x: Tensors) -> Tensor:
    """For a batch of two rows or more, whose axis survives a module's squeeze()."""
    return class_logits(call(module, x))


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in module.parameters() if weights.requires_grad]


def start_training(module: nn.Module) -> None:
    """Training mode, but a wholly frozen block keeps its running statistics as they are."""
    module.train()
    for block in module.modules():
        weights = block.parameters()
        if (first := next(weights, None)) is None or first.requires_grad:
            continue
        if not any(w.requires_grad for w in weights):
            for layer in block.modules():
                if getattr(layer, "track_running_stats", False):
                    layer.eval()


@torch.no_grad()
def evaluate(
    module: nn.Module, inputs: Inputs, batch_size: int, rows: Positions | None = None
) -> Tensor:
    """Log-probabilities of `rows`, or of all, on the device. Leaves `module` in evaluation mode."""
    module.eval()
    chunks = inputs.chunks(batch_size, rows)
    n_rows = sum(map(len, chunks))
    # A lone row goes in twice, since squeeze() would drop the axis of a batch of one.
    chunks = [chunk.repeat(2) if len(chunk) == 1 else chunk for chunk in chunks]
    z = torch.cat([logits(module, x) for x in inputs.batches(chunks)])[:n_rows]
    if not z.isfinite().all():
        raise ValueError(
            "The logits are not finite. Check X for NaN, scale it, or lower the learning rate."
        )
    return z.to(torch.promote_types(z.dtype, torch.float32)).log_softmax(1)


def as_scores(z: Tensor) -> Floats:
    """Logits in a Predictor's layout, on the host."""
    scores = z.cpu().double()
    return (scores.diff() if scores.shape[1] == 2 else scores - scores.mean(1, True)).numpy()


class Ensemble(nn.Module):
    """The mean of its members' logits, as a tensor."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        outputs = [_logits_in(member(*cloned(args), **cloned(kwargs))) for member in self.members]
        tensors = [part for part in parts_of((args, kwargs)) if isinstance(part, Tensor)]
        if tensors and all(part.shape[:1] == (1,) for part in tensors):
            outputs = [z.reshape(1, -1) for z in outputs]  # which a member may have squeezed
        return torch.stack([class_logits(z) for z in outputs]).mean(0)


def joined(networks: Sequence[nn.Module]) -> nn.Module:
    return networks[0] if len(networks) == 1 else Ensemble(networks)
