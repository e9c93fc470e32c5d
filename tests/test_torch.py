"""sprl.torch.fit as a user meets it: inputs, results, side effects and errors."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

pytest.importorskip("torch")

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sprl.datasets import corrupt
from sprl.torch import fit
from sprl.torch.methods import CDR, METHODS, SPRL, SmallLoss

POINTS, TRUTH = make_blobs(900, 30, centers=4, cluster_std=2.5, center_box=(-3, 3), random_state=0)
POINTS = ((POINTS - POINTS.mean(0)) / POINTS.std(0)).astype(np.float32)
X, X_TEST, CLEAN = POINTS[:400], POINTS[400:], np.arange(40)
Y = corrupt(TRUTH[:400], "symmetric", 0.4, CLEAN)
WRONG = TRUTH[:400] != Y


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def network(n_outputs=4, *middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(30, 128), *middle, nn.ReLU(), nn.Linear(128, n_outputs))


def eager(parameters):
    return torch.optim.Adam(parameters, 5e-3)


def quick(X=X, y=Y, clean=CLEAN, module=None, **options):
    options = {"epochs": 4, "optimizer": eager, **options}
    return fit(network() if module is None else module, X, y, clean, **options)


def accuracy(model):
    return np.mean(model.predict(X_TEST) == TRUTH[400:])


@cache
def trained(method):
    # CDR's default decay only slows memorising in a network this shallow.
    return quick(method=CDR(decay=3e-3) if method == "cdr" else method, epochs=50)


def memorised(model):
    return np.mean(model.predict(X[WRONG]) == Y[WRONG])


def test_plain_training_memorises():
    assert memorised(trained("plain")) > 0.95
    assert accuracy(trained("plain")) < 0.75


@pytest.mark.parametrize("method", [name for name in METHODS if name != "plain"])
def test_every_other_method_resists(method):
    assert memorised(trained(method)) < 0.5
    assert accuracy(trained(method)) > accuracy(trained("plain")) + 0.1
    assert trained(method).selected[CLEAN].all()


def test_cdr_resists_more_than_its_decay_alone():
    decay_alone = quick(method=CDR(decay=3e-3, noise_rate=0), epochs=50)
    assert memorised(trained("cdr")) < memorised(decay_alone) - 0.2


def test_the_audit_finds_the_wrong_labels_even_if_the_network_memorised_them():
    model = trained("plain")
    issues = model.issues()
    assert WRONG[issues.row].mean() > 0.9
    assert len(issues) > 0.8 * WRONG.sum()
    assert np.mean(issues.suggested == TRUTH[issues.row]) > 0.9
    assert not model.issue_probability[CLEAN].any()
    assert model.noise_rate == pytest.approx(0.4, abs=0.06)
    assert_allclose(model.transition_matrix.diagonal(), 0.6, atol=0.15)


def test_sprl_admits_rows_in_order_of_doubt():
    model = trained("sprl")
    history, probability = model.history, model.issue_probability
    assert (np.diff(history.threshold) > 0).all()
    assert history.n_selected[0] < history.n_selected[-1] == model.selected.sum()
    assert_array_equal(model.selected, -np.log1p(-probability) < history.threshold[-1])
    assert "sprl" in repr(model)


def test_original_labels_give_the_noise_rate_where_the_inputs_say_nothing():
    as_they_were = torch.tensor(corrupt(TRUTH[:400], "symmetric", 0.6, seed=1))
    low, high = (quick(0 * X, original_y=old).noise_rate for old in (TRUTH[CLEAN], as_they_were))
    assert low < 0.25
    assert high > 0.4


@pytest.mark.parametrize("epochs", [1, 4])
def test_sprl_selects_the_rows_that_are_not_issues(epochs):
    model = quick(epochs=epochs, original_y=corrupt(TRUTH[:400], "symmetric", 0.6, seed=1))
    assert len(model.issues()) > 100
    assert set(model.issues().row) == set(np.flatnonzero(~model.selected))


def test_a_short_fit_undoes_mistakes_that_follow_a_rule():
    """Every noisy row of class 3 is labelled 0, so only the clean rows know of that class."""
    y = np.where((TRUTH[:400] == 3) & (np.arange(400) >= 40), 0, TRUTH[:400])
    found = [
        np.mean(quick(y=y, method=method).predict(X_TEST[TRUTH[400:] == 3]) == 3)
        for method in ("plain", "sprl")
    ]
    assert found[0] < 0.2
    assert found[1] > 0.6


def test_the_anchor_holds_the_weights_where_the_corrected_epochs_left_them():
    start = network()[0].weight
    free, held = (
        (quick(method=SPRL(theta=theta), epochs=10).module[0].weight - start).norm()
        for theta in (0, 10)
    )
    assert held < 0.6 * free


@pytest.mark.parametrize("epochs", [1, 2, 3, 7])
@pytest.mark.parametrize("clean", [CLEAN, None])
def test_sprl_trains_for_exactly_the_epochs_asked(epochs, clean, capsys):
    schedulers = []

    def scheduler(optimizer):
        schedulers.append(torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9))
        return schedulers[-1]

    quick(clean=clean, epochs=epochs, scheduler=scheduler, progress=True)
    assert [each.last_epoch for each in schedulers] == [epochs]
    assert f"{epochs}/{epochs}" in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_the_result_and_nothing_else_changes(method):
    module, rows = network(4, nn.BatchNorm1d(128), nn.Dropout(0.2)), torch.tensor(X[:129])
    weights, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    settings = METHODS[method]()
    options = {"module": module, "method": settings, "epochs": 3}
    options["augment"] = lambda x: x.add_(0.1 * torch.randn_like(x))
    first, again, other = (
        quick(rows, Y[:129], seed=seed, **options).predict_proba(X_TEST) for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)
    assert module.training
    assert vars(settings) == vars(METHODS[method]())
    assert_array_equal(rows, X[:129])


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.tensor(X), torch.tensor(Y), torch.tensor(CLEAN)),
        (X.astype(float), list(Y), np.arange(400) < 40),
        (TensorDataset(torch.tensor(X), torch.tensor(Y)), None),
        (TensorDataset(torch.tensor(X)), Y),
        (sparse.csc_array(X), Y),
        (pd.DataFrame(X), pd.Series(Y)),
    ],
    ids=["tensors", "float64", "pairs", "dataset", "sparse", "frame"],
)
def test_every_kind_of_input_gives_the_same_model(arguments):
    assert_array_equal(quick(*arguments).predict_proba(arguments[0]), quick().predict_proba(X))


def test_frames_keep_their_index_labels_and_columns():
    frame = pd.DataFrame(X, index=np.arange(400) + 1000).add_prefix("x")
    model = quick(frame, np.array(list("abcd"))[Y])
    issues = model.issues(3)
    assert_array_equal(issues.index, issues["row"] + 1000)
    assert set(model.predict(frame)) == set("abcd")
    with pytest.raises(ValueError, match="columns are not those"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("method", METHODS)
def test_two_classes_one_output_float64_and_missing_labels(method):
    y = corrupt(TRUTH[:400] % 2, "symmetric", 0.2, CLEAN).astype(float)
    y[300:] = np.nan
    model = quick(y=y, module=network(1).double(), method=method, epochs=8)
    assert np.mean(model.predict(X_TEST) == TRUTH[400:] % 2) > 0.8
    assert model.decision_function(X).shape == (400,)
    assert_array_equal(model.issue_probability[300:], 1)
    assert not model.selected[300:].any()


@pytest.mark.parametrize("method", [name for name in METHODS if name != "reweight"])
@pytest.mark.parametrize("clean", [None, np.arange(400)], ids=["none", "all"])
def test_no_clean_rows_or_no_noisy_rows(method, clean):
    y = Y if clean is None else TRUTH[:400]
    assert accuracy(quick(y=y, clean=clean, method=method, epochs=6)) > 0.8


def test_a_class_without_clean_rows_survives():
    model = quick(clean=CLEAN[Y[CLEAN] != 3], epochs=30)
    assert np.mean(model.predict(X_TEST[TRUTH[400:] == 3]) == 3) > 0.7


@pytest.mark.parametrize("method", METHODS)
def test_token_ids_reach_an_embedding_unblended(method):
    ids = 5 * TRUTH[:400, None] + np.random.default_rng(0).integers(
        5, size=(400, 6), dtype=np.int32
    )
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(20, 16), nn.Flatten(), nn.Linear(96, 4))
    model = quick(ids, module=module, method=method, epochs=6)
    assert np.mean(model.predict(ids) == TRUTH[:400]) > 0.8


def test_an_optimiser_lends_its_groups_and_is_left_alone():
    module = network()
    groups = [{"params": module[0].parameters(), "lr": 0}, {"params": module[2].parameters()}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9)
    result = quick(module=module, optimizer=optimizer).module
    assert torch.equal(result[0].weight, module[0].weight)
    assert not torch.equal(result[2].weight, module[2].weight)
    assert not optimizer.state


def test_the_noise_rate_is_estimated_unless_given():
    assert trained("small_loss").params["noise_rate"] == trained("small_loss").noise_rate
    model = quick(method=SmallLoss(noise_rate=0.75))
    assert model.selected[40:].mean() == pytest.approx(0.25, abs=0.01)


def test_a_model_pickles_and_its_module_gives_its_predictions():
    model = pickle.loads(pickle.dumps(trained("coteaching")))
    expected = trained("coteaching").predict_proba(X)
    assert_array_equal(model.predict_proba(X), expected)
    assert_allclose(model.module(torch.tensor(X)).softmax(1).detach(), expected, atol=1e-5)
    assert model.predict(X[:0]).shape == (0,)


def test_sprl_costs_under_half_as_much_again_as_bare_training():
    cost = []  # a backward pass counts as two forward ones
    module = network()
    module.register_forward_hook(
        lambda _, x, out: cost.append(len(out) * (1 + 2 * out.requires_grad))
    )
    quick(y=TRUTH[:400], module=module, epochs=20)  # with no wrong label, it drops the fewest rows
    assert sum(cost) < 1.5 * 20 * 3 * len(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "best"}, ValueError, "method must be one of 'sprl'"),
        ({"epochs": 0}, ValueError, "epochs must be at least 1"),
        ({"module": "resnet"}, TypeError, "must be a torch.nn.Module"),
        ({"module": nn.ReLU()}, ValueError, "no parameters"),
        ({"module": nn.Linear(30, 5)}, ValueError, "y has 4 classes"),
        ({"method": "elr+", "second_module": nn.Linear(30, 3)}, ValueError, "y has 4 classes"),
        ({"X": np.where(np.arange(400)[:, None] == 7, np.nan, X)}, ValueError, "NaN.*row 7"),
        ({"X": TensorDataset(torch.full((400, 30), np.nan))}, ValueError, "not finite"),
        ({"X": DataLoader(TensorDataset(torch.tensor(X)))}, TypeError, "pass a Dataset"),
        ({"X": X.astype(str)}, TypeError, "real numbers"),
        ({"X": X[:, 0]}, ValueError, "an axis for the rows"),
        ({"X": X[:3], "y": [0, 1, 1], "clean": None}, ValueError, "at least 4 labelled"),
        ({"y": None}, ValueError, "y is None"),
        ({"y": Y[1:]}, ValueError, "399"),
        ({"method": "reweight", "clean": None}, ValueError, "at least 2 clean rows"),
        ({"optimizer": "adam"}, TypeError, "optimizer must be"),
        ({"optimizer": eager(nn.Linear(1, 1).parameters())}, ValueError, "not the module's"),
        ({"optimizer": lambda w: torch.optim.SGD(w, 1e20)}, ValueError, "lower the learning rate"),
        ({"augment": 3}, TypeError, "augment must be a function"),
    ],
)
def test_bad_input_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        quick(**options)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="noise_rate must be at least 0 and below 1"):
        CDR(noise_rate=1)
    with pytest.raises(TypeError, match="theta must be a number"):
        SPRL(theta=None)


class HostReads(torch.overrides.TorchFunctionMode):
    """Counts the calls that would wait for an accelerator."""

    NAMES = ("item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__int__", "__float__")
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.NAMES
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("method", METHODS)
def test_no_batch_reads_a_value_back_to_the_host(method):
    counts = []
    for size in (200, 25):
        with HostReads() as reads:
            quick(method=method, epochs=2, batch_size=size, optimizer=None)
        counts.append(reads.count)
    assert 0 < counts[0] == counts[1]


def test_arrays_that_pytorch_cannot_read_itself():
    expected = quick().predict_proba(X)
    for dtype in (">f4", np.longdouble):
        assert_array_equal(quick(X.astype(dtype)).predict_proba(X), expected)
    with pytest.raises(ValueError, match=r"NaN.* at row 3"):
        quick(np.ma.masked_equal(X, X[3, 0]))


def test_a_frame_of_ids_reaches_an_embedding():
    ids = 1 * (X > 0)
    module = nn.Sequential(nn.Embedding(2, 2), nn.Flatten(), nn.Linear(60, 4))
    first, second = (quick(table, module=module) for table in (ids, pd.DataFrame(ids)))
    assert_array_equal(first.predict_proba(ids), second.predict_proba(ids))


def test_a_scheduler_that_needs_a_metric_is_refused():
    with pytest.raises(TypeError, match="no metric"):
        quick(scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau)
