"""Distributed fits against local ones."""

import os
import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from layouts import thinned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sprl
from sprl.datasets import corrupt, make_classification, make_regression

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

DATA = make_regression(40, 1960, 12)
CLEAN = np.isin(np.arange(2000), DATA.clean_idx)
UNEVEN = ((700, 0, 1, 1299), (5, 7))


def unknown_chunks(array):
    return da.from_array(array, chunks=600)[da.ones(len(array), chunks=600, dtype=bool)]


TABLES = {
    "even": lambda X: da.from_array(X, chunks=(500, -1)),
    "uneven": lambda X: da.from_array(X, chunks=UNEVEN),
    "unknown": unknown_chunks,
    "csr": lambda X: da.from_array(X, chunks=(900, -1)).map_blocks(sparse.csr_matrix),
    "frame": lambda X: dd.from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=3),
}


@pytest.mark.parametrize("kind", TABLES)
def test_the_preset_matches_the_local_fit(kind):
    local = sprl.fit(DATA.X, DATA.y, CLEAN, preset="paper")
    X = TABLES[kind](DATA.X)
    model = sprl.fit(X, da.from_array(DATA.y, chunks=333), DATA.clean_idx, preset="paper")
    assert_allclose(model.coef, local.coef, atol=1e-10)
    assert_allclose(model.history.objective, local.history.objective)
    assert_array_equal(model.selected.compute(), local.selected)
    assert_allclose(model.issue_probability.compute(), local.issue_probability, atol=1e-6)
    assert_allclose(model.predict(X).compute(), local.predict(DATA.X), atol=1e-9)
    assert_array_equal(model.issues(25)["row"], local.issues(25)["row"])


@pytest.mark.parametrize("clean", [CLEAN, CLEAN & False])
def test_weights_intercept_and_standardising(clean):
    X, weights = DATA.X * np.arange(1, 13) + 1e5, np.random.default_rng(0).integers(0, 3, 2000)
    options = {"preset": "paper", "standardize": True, "fit_intercept": True, "mu": 2}
    local = sprl.fit(X, DATA.y + 50, clean, sample_weight=weights, **options)
    lazy = unknown_chunks(DATA.y + 50), unknown_chunks(clean)
    model = sprl.fit(TABLES["uneven"](X), *lazy, sample_weight=weights, **options)
    assert_allclose(model.coef, local.coef, atol=1e-9)
    assert_array_equal(model.selected.compute(), local.selected)


@pytest.mark.parametrize(
    ("loss", "n_features", "atol"),
    [("logistic", 12, 1e-4), ("hinge", 12, 0.03), ("squared", 400, 1e-3)],
)
def test_the_iterative_solvers_agree(loss, n_features, atol):
    rng = np.random.default_rng(0)
    X = thinned(rng.normal(size=(900, n_features)), 12 / n_features)
    y = X[:, 0] if loss == "squared" else corrupt(X[:, :3].argmax(axis=1), "pair", 0.2, range(40))
    options = {"preset": "paper", "loss": loss, "lambda_init": 20, "lambda_max": 20}
    local = sprl.fit(sparse.csr_array(X), y, range(40), **options)
    model = sprl.fit(
        da.from_array(X, (450, -1)).map_blocks(sparse.csr_array), y, range(40), **options
    )
    assert_allclose(model.coef, local.coef, atol=atol)


def test_a_small_default_fit_is_the_local_one(tmp_path):
    data = make_classification(40, 1960, 5)
    frame = pd.DataFrame(data.X, index=np.arange(2000) * 3).add_prefix("x")
    frame["y"] = np.where(data.y > 0, "up", "down")
    frame.loc[frame.index[np.setdiff1d(range(9), data.clean_idx)], "y"] = None
    local = sprl.fit(frame.drop(columns="y"), frame["y"], data.clean_idx)
    lazy = dd.from_pandas(frame, npartitions=4)
    model = sprl.fit(lazy.drop(columns="y"), lazy["y"], data.clean_idx)
    assert_allclose(model.coef, local.coef, rtol=1e-4)
    pd.testing.assert_frame_equal(model.issues(20), local.issues(20), atol=1e-4)
    assert len(np.setdiff1d(model.next_to_verify(50), data.clean_idx)) == 50
    assert repr(model) == repr(local)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(sprl.load(tmp_path / "model").issues(20), model.issues(20))


@pytest.mark.parametrize(
    ("make", "loss"),
    [(make_regression, None), (make_classification, None), (make_classification, "hinge")],
)
def test_a_large_default_fit_is_as_good_as_the_local_one(make, loss):
    data = make(100, 130_000, 6, 0.3)
    local = sprl.fit(data.X, data.y, data.clean_idx, loss=loss)
    model = sprl.fit(da.from_array(data.X, (25_000, -1)), data.y, data.clean_idx, loss=loss)
    errors = [np.mean(np.abs(m.predict(data.X) - data.y_true)) for m in (model, local)]
    assert errors[0] == pytest.approx(errors[1], abs=0.01)
    assert model.noise_rate == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("X", r"NaN\) at row 1500, column 3"),
        ("y", "y has an infinity at row 1500"),
        ("sample_weight", "sample_weight .* row 1500"),
    ],
)
def test_errors_give_the_global_row(spoil, message):
    data = {"X": DATA.X.copy(), "y": DATA.y.copy(), "sample_weight": np.ones(2000)}
    data[spoil][(1500, 3) if spoil == "X" else 1500] = np.inf if spoil == "y" else np.nan
    with pytest.raises(ValueError, match=message):
        sprl.fit(**{name: da.from_array(array, chunks=400) for name, array in data.items()})


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("short", [False, True])
def test_class_weight_and_original_labels(short, preset):
    data = make_classification(40, 960, 4)
    clean_idx, original = data.clean_idx[::-1], corrupt(data.y_true, "symmetric", 0.5)
    options = {"class_weight": {1: 3}, "loss": "logistic", "preset": preset, "mu": 3}
    local = sprl.fit(data.X, data.y, clean_idx, original_y=original, **options)
    given = original[clean_idx] if short else da.from_array(original, 450)
    model = sprl.fit(
        da.from_array(data.X, (300, -1)), data.y, clean_idx, original_y=given, **options
    )
    assert_allclose(model.coef, local.coef, rtol=1e-3)
    assert model.noise_rate == pytest.approx(local.noise_rate, abs=1e-3)


def test_the_screen_gives_the_global_row_too():
    X = np.tile(DATA.X, (10, 1))
    X[15_001, 3] = np.nan
    with pytest.raises(ValueError, match="row 15001, column 3"):
        sprl.fit(da.from_array(X, (10_000, -1)), np.tile(DATA.y, 10), range(9), preset="paper")


def test_one_weight_for_all_rows():
    options = {"preset": "paper", "mu": 3, "sample_weight": 0.01}
    local, model = (sprl.fit(X, DATA.y, CLEAN, **options) for X in (DATA.X, TABLES["even"](DATA.X)))
    assert_allclose(model.coef, local.coef, atol=1e-10)


@pytest.mark.parametrize(
    ("threads", "limit", "sizes"), [(1, None, [4]), (2, None, [2, 2]), (1, 800, [2, 2])]
)
def test_a_task_takes_the_blocks_that_a_thread_has_room_for(threads, limit, sizes):
    from sprl._learners.linear.dask.teams import _by_worker

    blocks = [SimpleNamespace(key=key) for key in range(8)]
    worker = {"nthreads": threads, "memory_limit": limit}
    client = SimpleNamespace(
        who_has=lambda _: {key: ["ab"[key % 2]] for key in range(8)},
        nbytes=lambda keys, summary: dict.fromkeys(keys, 100),
        scheduler_info=lambda n_workers: {"workers": {"a": worker, "b": worker}},
    )
    groups = [[block.key for block in group] for group in _by_worker(blocks, blocks, client)]
    assert list(map(len, groups)) == 2 * sizes
    assert sorted(np.ravel(groups)) == list(range(8))
    assert all(len({key % 2 for key in group}) == 1 for group in groups)


def test_lengths_are_checked():
    with pytest.raises(ValueError, match="y has length 1999, but X has 2000"):
        sprl.fit(unknown_chunks(DATA.X), DATA.y[1:])


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_worker_killed_in_mid_fit_costs_only_time(monkeypatch):
    from sprl._learners.linear.dask.paced import DistributedModel

    select, killed = DistributedModel.select, []

    def select_after_a_kill(self, threshold):
        if self.choice.key == 3:
            holders = {w for workers in client.who_has().values() for w in workers}
            killed.append(next(iter(client.run(os.getpid, workers=list(holders)).values())))
            os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return select(self, threshold)

    monkeypatch.setattr(DistributedModel, "select", select_after_a_kill)
    local = sprl.fit(DATA.X, DATA.y, CLEAN, preset="paper", mu=1.5)
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        model = sprl.fit(TABLES["even"](DATA.X), DATA.y, CLEAN, preset="paper", mu=1.5)
        assert len(killed) == 1
        assert_allclose(model.coef, local.coef, atol=1e-10)
        assert_array_equal(model.selected.compute(), local.selected)
