"""Dask reorders rows, and its clusters close."""

import pickle
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sprl

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(3)
FEATURES = ["a", "b", "c"]
TABLE = pd.DataFrame(RNG.normal(size=(240, 3)), columns=FEATURES).assign(
    key=RNG.integers(7, size=240),
    weight=RNG.uniform(0.5, 2, 240),
    clean=np.arange(240) < 20,
    y=lambda rows: rows.a - 2 * rows.b + 0.6 * RNG.normal(size=240),
)
OPTIONS = {"preset": "paper", "mu": 4}


def fit(table, **columns):
    given = {"y": table["y"], "clean_idx": table["clean"], "sample_weight": table["weight"]}
    return sprl.fit(table[FEATURES], **{**given, **columns}, **OPTIONS)


@contextmanager
def client():
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(1, processes=False, threads_per_worker=2, **settings)
    with cluster, distributed.Client(cluster):
        yield


REORDERINGS = {
    "merge": lambda lazy: lazy.merge(
        dd.from_pandas(pd.DataFrame({"key": range(7), "group": 1}), 4), on="key", broadcast=False
    ),
    "set_index": lambda lazy: lazy.set_index("key"),
    "shuffle": lambda lazy: lazy.shuffle("key", ignore_index=True),
    "sort_values": lambda lazy: lazy.sort_values("key"),
}


@pytest.mark.parametrize("step", REORDERINGS)
def test_columns_of_a_reordered_frame_stay_matched(step):
    model = fit(REORDERINGS[step](dd.from_pandas(TABLE, 5)))
    assert_allclose(model.coef, fit(TABLE).coef, atol=1e-9)


@pytest.mark.parametrize("labels", [np.arange(240), [f"row {i}" for i in range(240)]])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_column_in_another_order_than_x_is_refused(labels, lazy):
    table = TABLE.set_axis(labels).iloc[::-1]
    in_order = dd.from_pandas(table, 3)
    for name, column in {"y": "y", "clean_idx": "clean", "sample_weight": "weight"}.items():
        series = dd.from_pandas(table[column], 2, sort=False) if lazy else table[column]
        with pytest.raises(ValueError, match=f"{name} has the same index as X, but in another"):
            fit(in_order, **{name: series})


def test_an_index_in_the_same_order_or_with_other_labels_goes_by_position():
    for y in TABLE["y"], dd.from_pandas(TABLE["y"], 7), TABLE["y"].set_axis(range(900, 660, -1)):
        assert_allclose(fit(dd.from_pandas(TABLE, 3), y=y).coef, fit(TABLE).coef, atol=1e-9)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_model_outlives_its_client_and_says_how_to_keep_its_rows(tmp_path):
    with client():
        model = fit(REORDERINGS["merge"](dd.from_pandas(TABLE, 5)))
        model.save(tmp_path / "early")
        suspects = model.issues(5)
    assert_allclose(model.predict(TABLE[FEATURES]), fit(TABLE).predict(TABLE[FEATURES]), atol=1e-9)
    assert "240, on a Dask cluster whose client has closed" in repr(model)
    assert "has closed" in model._repr_html_()
    for use in (
        lambda: model.save(tmp_path / "late"),
        lambda: pickle.dumps(model),
        lambda: model.noise_rate,
        lambda: model.issue_probability,
        model.issues,
    ):
        with pytest.raises(RuntimeError, match="before the client closes"):
            use()
    assert_array_equal(sprl.load(tmp_path / "early").issues(5), suspects)
