"""Modules, optimisers and settings that PyTorch allows, and what a fit must make of them."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("torch")

import torch
from torch import nn

from sprl.datasets import corrupt
from sprl.torch import fit
from sprl.torch._copies import move_towards, replica, sibling
from sprl.torch.losses import RDI
from sprl.torch.methods import METHODS, SPRL
from sprl.torch.methods._cdr import keep_critical

TRUTH, CLEAN = np.arange(129) % 3, np.arange(24)
X = (np.random.default_rng(0).normal(size=(129, 4)) + 4 * np.eye(3, 4)[TRUTH]).astype(np.float32)
Y = corrupt(TRUTH, "symmetric", 0.3, CLEAN)
BLENDING = ["sprl", "rocl", "dividemix", "elr+"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def quick(module, X=X, y=Y, **options):
    return fit(module, X, y, CLEAN, **{"epochs": 3, **options})


class HeadFirst(nn.Module):
    """Declares its layers in another order than it runs them, and one that it never runs."""

    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(3, 3), nn.Linear(4, 3)
        self.spare, self.norm = nn.Linear(3, 3), nn.LayerNorm(3)

    def forward(self, x):
        return self.norm(self.head(self.body(x)))


def changed(module, other):
    theirs = other.state_dict()
    return {name for name, w in module.state_dict().items() if not torch.equal(w, theirs[name])}


def test_a_sibling_redraws_the_last_random_layer_that_runs():
    module = HeadFirst()
    torch.manual_seed(0)  # so that the first draw repeats the head's own weights
    assert changed(module, sibling(module, torch.ones(2, 4))) == {"head.weight", "head.bias"}
    module.head.weight.requires_grad_(False)
    before = module.head.weight.clone()
    assert changed(module, sibling(module, torch.ones(2, 4))) == {"head.bias"}
    assert torch.equal(module.head.weight, before)


def test_a_module_with_no_random_layer_needs_a_second_module():
    with pytest.raises(ValueError, match="pass second_module"):
        quick(nn.LayerNorm(3), X[:, :3], method="coteaching")


@pytest.mark.parametrize("method", METHODS)
def test_frozen_layers_stay_as_they_are_and_are_copied_once(method):
    body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.BatchNorm1d(8, affine=False))
    module = nn.Sequential(body.requires_grad_(False), nn.Linear(8, 3), nn.BatchNorm1d(3))
    stores = set()
    body[0].register_forward_hook(lambda layer, *_: stores.add(layer.weight.data_ptr()))
    trained = quick(module, method=method).module
    for network in getattr(trained, "members", [trained]):
        assert not changed(network[0], body)
        assert {"1.weight", "2.running_mean"} <= changed(network, module)
    assert len(stores) == 1
    assert body[0].weight.data_ptr() not in stores


class Squeezing(nn.Linear):
    def forward(self, x):
        return super().forward(x).squeeze()


@pytest.mark.parametrize("method", ["sprl", "coteaching"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_squeezed_output_gives_one_answer_a_row(n_outputs, method):
    y = Y if n_outputs == 3 else Y > 0
    model = quick(Squeezing(4, n_outputs), y=y, method=method, batch_size=32)
    chances = model.predict_proba(X)  # in batches of 128 and 1
    assert len(chances) == 129
    assert_allclose(model.predict_proba(X[-2:]), chances[-2:], atol=1e-6)
    assert_allclose(model.predict_proba(X[:1]), chances[:1], atol=1e-6)
    if method == "coteaching":
        z = model.module(torch.tensor(X[:1])).detach()
        assert_allclose(z.softmax(1), chances[:1], atol=1e-6)


class OneHotIds(nn.Linear):
    """Reads its first column as an id, with no embedding."""

    def forward(self, x):
        assert not x[:, 0].frac().any()
        return super().forward(torch.cat([nn.functional.one_hot(x[:, 0].long(), 5), x[:, 1:]], 1))


@pytest.mark.parametrize("method", BLENDING)
def test_mixup_blends_amounts_but_not_ids_among_them(method):
    assert quick(nn.Linear(4, 3), method=method).params["mixup"] > 0
    table = np.column_stack([np.arange(129) % 5, X])
    assert quick(OneHotIds(9, 3), table, method=method).params["mixup"] == 0


def test_an_average_keeps_infinite_buffers():
    module = nn.Linear(1, 1)
    module.register_buffer("limits", torch.tensor([-torch.inf, torch.inf, 0]))
    average = replica(module)
    module.limits[1:] = 4
    move_towards(average, module, 0.25)
    assert_array_equal(average.limits, [-np.inf, 4, 1])


def test_an_optimiser_or_scheduler_that_would_miss_the_copy_is_refused():
    module = nn.Linear(4, 3)
    own = torch.optim.SGD(module.parameters(), 0.1)
    with pytest.raises(ValueError, match="parameters that it is given"):
        quick(module, optimizer=lambda _: own)
    with pytest.raises(ValueError, match="optimiser that it is given"):
        quick(module, optimizer=own, scheduler=lambda _: torch.optim.lr_scheduler.StepLR(own, 1))


@pytest.mark.parametrize("as_function", [False, True])
def test_a_tensor_learning_rate_is_left_alone(as_function):
    module, rate = nn.Linear(4, 3), torch.tensor(0.5)

    def sgd(weights):
        return torch.optim.SGD(weights, rate)

    quick(
        module,
        optimizer=sgd if as_function else sgd(module.parameters()),
        scheduler=lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 1),
    )
    assert rate == 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("optimizer", [None, torch.optim.SparseAdam])
def test_sparse_gradients_train(method, optimizer):
    module = nn.Sequential(nn.Embedding(3, 3, sparse=True), nn.Flatten())
    nn.init.zeros_(module[0].weight)
    options = {"method": method, "optimizer": optimizer, "second_module": module}
    model = quick(module, TRUTH[:, None], **options)
    assert_array_equal(model.predict(np.arange(3)[:, None]), [0, 1, 2])


def test_a_sparse_gradient_is_changed_as_the_same_rows_of_a_dense_one():
    gradients = []
    for sparse in (False, True):
        torch.manual_seed(0)
        table = nn.Embedding(4, 2, sparse=sparse)
        anchor = RDI(table, 0.3)
        table.weight.data += 1
        table(torch.tensor([2, 0, 2])).square().sum().backward()
        anchor.add_gradient(table)
        keep_critical(table.parameters(), rate=0, decay=0.1)
        gradients.append(table.weight.grad.to_dense())
    assert_allclose(gradients[1], gradients[0] * torch.tensor([[1], [0], [1], [0]]), rtol=1e-6)


def test_reweight_leaves_cudnn_as_it_was(request):
    cudnn, seen = torch.backends.cudnn, set()
    if not hasattr(cudnn, "conv"):
        pytest.skip("This PyTorch has only the old TF32 setting.")
    request.addfinalizer(partial(setattr, cudnn.conv, "fp32_precision", cudnn.conv.fp32_precision))
    cudnn.conv.fp32_precision = "ieee"
    module = nn.Linear(4, 3)
    module.register_forward_hook(lambda *_: seen.add((cudnn.enabled, cudnn.conv.fp32_precision)))
    quick(module, method="reweight")
    assert seen == {(True, "ieee"), (False, "ieee")}
    assert cudnn.enabled


def test_dividemix_guesses_for_its_peer_in_evaluation_mode():
    module, calls = nn.Linear(4, 3), []
    module.register_forward_hook(lambda m, x, z: calls.append((m.training, z.requires_grad)))
    quick(module, method="dividemix", epochs=2, batch_size=129)
    for_peer, own, step = (False, False), (True, False), (True, True)
    assert calls[-6:] == [for_peer, for_peer, own, step, own, step]


@pytest.mark.parametrize(
    ("method", "loss"), [("plain", "logistic"), ("elr", "elr"), ("dividemix", "mixmatch")]
)
def test_params_name_the_loss_that_was_minimised(method, loss):
    assert quick(nn.Linear(4, 3), method=method).params["loss"] == loss


@pytest.mark.parametrize("method", ["plain", SPRL(mixup=0)], ids=["plain", "sprl"])
def test_converged_says_whether_the_loss_has_settled(method):
    options = {"method": method, "optimizer": lambda w: torch.optim.Adam(w, 0.03)}
    assert not quick(nn.Linear(4, 3), y=TRUTH, epochs=4, **options).converged
    assert quick(nn.Linear(4, 3), y=TRUTH, epochs=80, **options).converged
