"""`sprl.torch.fit`: check the input, hand a run to a method, and present the result."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from sprl._base.progress import progress_bar
from sprl._base.scalars import check_choice, check_count, check_flag
from sprl._data.frames import Origin
from sprl._data.targets import Targets, read_targets
from sprl.torch._batches import on_host
from sprl.torch._copies import sibling
from sprl.torch._inputs import Inputs
from sprl.torch._items import Collate, Items
from sprl.torch._model import NetworkModel, NetworkPredictor
from sprl.torch._networks import logits, trainable
from sprl.torch._optimizers import MakeOptimizer, MakeScheduler, optimizer_for
from sprl.torch._training import EVALUATION_BATCHES, Augment, Run
from sprl.torch.methods import METHODS, Method

LEAST_ROWS = 4  # two for each half of the survey


def fit(
    module: nn.Module,
    X: Any,
    y: Any = None,
    clean_idx: Any = None,
    *,
    original_y: Any = None,
    reviewed_idx: Any = None,
    method: str | Method = "sprl",
    epochs: int = 50,
    batch_size: int = 64,
    optimizer: Optimizer | MakeOptimizer | None = None,
    scheduler: MakeScheduler | None = None,
    augment: Augment | None = None,
    collate_fn: Collate | None = None,
    num_workers: int = 0,
    second_module: nn.Module | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> NetworkModel:
    """Train a copy of `module` on labels of which only those at `clean_idx` are verified.

    Args:
        module: Maps a batch to logits, one for each sorted class. With two classes, one will do.
            It may return them as a tensor, as `.logits` or under the key "logits".
        X: An array, tensor, data frame or sparse matrix; a tuple or dict of those, which become
            the module's arguments; or a map-style dataset of x, of (x, label) or of dicts.
        y: The labels, NaN or None where missing. Left out, they are read from X.
        clean_idx: The clean rows' positions, or a boolean mask.
        original_y: The labels before verification, for all rows or for the clean ones.
        reviewed_idx: Rows whose labels are right, but which were picked, as from `issues()`.
        method: A name, or an object from `sprl.torch.methods`.
        epochs: Passes over the rows. Copies of the module take a few more, to estimate the noise.
        batch_size: Rows a step. At least 2.
        optimizer: A function from parameters to an optimiser, or an optimiser over `module`, whose
            settings are copied. The default is Adam.
        scheduler: A function from an optimiser to a scheduler, which steps after each epoch.
        augment: Maps a batch of inputs, on the device, to a randomly changed one.
        collate_fn: Turns a list of a dataset's items into a batch, in the fit and in predictions.
        num_workers: The processes that read and collate a dataset's items, as in a DataLoader.
        second_module: For methods with two networks. The default is `module` with a new last layer.
        device: Where to train. The default is where `module` is.
        seed: Fixes the batches, and whatever draws from PyTorch's generator during the fit.
        progress: Whether to show a bar. By default, only for long fits in a terminal or notebook.
    """
    if not isinstance(method, Method):
        method = METHODS[check_choice("method", method, METHODS)]()
    method = replace(method)  # a method keeps the state of its run
    epochs, batch_size = check_count("epochs", epochs, 1), check_count("batch_size", batch_size, 2)
    seed = check_count("seed", seed, 0, 2**63)
    num_workers = check_count("num_workers", num_workers, 0)
    if progress is not None:
        check_flag("progress", progress)
    functions = {"augment": augment, "scheduler": scheduler, "collate_fn": collate_fn}
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}.")
    networks = [_copied("module", module, device)]
    device = next(networks[0].parameters()).device

    with _seeded(seed, device), torch.enable_grad():
        inputs, origin = Inputs(X, networks[0], collate_fn, num_workers), Origin.of(X, y)
        if collate_fn is not None and not isinstance(inputs.source, Items):
            raise ValueError("collate_fn would go unused: X must be a dataset or a list of items.")
        targets = _read_targets(inputs, origin, y, clean_idx, original_y, reviewed_idx)
        _check_output(networks[0], inputs, targets.n_classes)
        if method.n_networks == 2:
            networks.append(
                sibling(networks[0], inputs.take(np.arange(2)))
                if second_module is None
                else _copied("second_module", second_module, device)
            )
            _check_output(networks[1], inputs, targets.n_classes)
        make_optimizer = partial(optimizer_for, given=optimizer, original=module)
        rng = np.random.default_rng(seed)
        with progress_bar(progress, epochs, "epoch") as tick:
            settings = epochs, batch_size, augment, rng, tick
            outcome = method.fit(
                Run(networks, make_optimizer, scheduler, inputs, targets, *settings)
            )

    trained = outcome.module.eval()
    trained.zero_grad()
    params = {"loss": method.loss_name, "method": method.name, "epochs": epochs}
    return NetworkModel(
        classes=targets.classes,
        selected=outcome.selected,
        history=outcome.history,
        converged=outcome.converged,
        params={**params, "batch_size": batch_size, "seed": seed, **asdict(method)},
        transition_matrix=outcome.evidence.transition,
        _predictor=NetworkPredictor(
            trained,
            targets.n_classes,
            EVALUATION_BATCHES * batch_size,
            inputs.names,
            collate_fn,
            num_workers,
        ),
        _verdict=replace(outcome.evidence.audit, origin=origin),
    )


def _read_targets(
    inputs: Inputs, origin: Origin, y: Any, clean_idx: Any, original_y: Any, reviewed_idx: Any
) -> Targets:
    y = inputs.source.labels() if y is None else on_host(y)
    targets = read_targets(
        y,
        on_host(clean_idx),
        len(inputs),
        origin,
        "classification",
        original_y=on_host(original_y),
        reviewed_idx=on_host(reviewed_idx),
    )
    if (n_labelled := int((~targets.missing).sum())) < LEAST_ROWS:
        raise ValueError(f"A fit needs at least {LEAST_ROWS} labelled rows, not {n_labelled}.")
    return targets


def _copied(name: str, module: nn.Module, device: str | torch.device | None) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise TypeError(f"{name} must be a torch.nn.Module, not {type(module).__name__}.")
    if not trainable(module):
        raise ValueError(f"{name} has no parameters to train.")
    return copy.deepcopy(module).to(device)


@torch.no_grad()
def _check_output(network: nn.Module, inputs: Inputs, n_classes: int) -> None:
    output = logits(network.eval(), inputs.take(np.arange(2)))
    if output.shape != (2, n_classes):
        raise ValueError(
            f"y has {n_classes} classes, so the module must map 2 rows to shape (2, {n_classes}), "
            f"not {tuple(output.shape)}."
        )


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds the generators of the host and of `device`, and puts their states back afterwards."""
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield
