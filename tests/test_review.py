"""The review loop: suspects go out with their own columns, and corrections come back."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables import make_orders

import sprl
from sprl.datasets import make_classification, make_regression

TABLE, TRUTH = make_orders()


def fit(table, **options):
    return sprl.fit_table(table, "label", verified="checked", learner="linear", **options)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def test_rounds_of_review_keep_the_rate_right_and_improve_the_model():
    table, truth = make_orders(1500)
    new_rows, new_truth = make_orders(3000, seed=1)
    table["reviewed"], wrong, errors = None, (table["label"] != truth).to_numpy(), []
    for _ in range(5):
        model = fit(table, reviewed="reviewed")
        left = table["checked"].isna() & table["reviewed"].isna()
        assert model.noise_rate == pytest.approx(wrong[left].mean(), abs=0.05)
        ((_, low, high),) = model.estimate("noise_rate", level=0.99).to_numpy()
        assert low <= wrong[left].mean() <= high
        batch = model.issues(100)
        assert left[batch.index].all()
        expected = int(re.search(r"next 100 reviews +should find about (\d+)", repr(model))[1])
        assert expected == pytest.approx(wrong[batch["row"]].sum(), abs=20)
        table.loc[batch.index, "reviewed"] = truth[batch["row"]]
        errors.append(np.mean(model.predict(new_rows) != new_truth))
    assert errors[-1] < errors[0]


def test_the_repr_says_what_is_left(model):
    ((_, low, high),) = model.estimate("noise_rate").to_numpy()
    assert f"about {520 * model.noise_rate:.0f} left" in repr(model)
    assert f"{low:.0%} to {high:.0%} by the random sample" in repr(model)


@pytest.mark.parametrize("how", ["reviewed", "missing", "missing, with old labels"])
def test_a_random_sample_is_not_doubted_because_the_other_rows_are_a_biased_rest(how):
    data = make_classification(100, 900, 3, 0.2)
    half = (data.X[:, 0] > -0.3) & ~np.isin(np.arange(1000), data.clean_idx)
    if how == "reviewed":
        y, options = np.where(half, data.y_true, data.y), {"reviewed_idx": half}
    else:
        old = np.where(data.X[:, 0] > -0.3, np.nan, data.y)
        y, options = np.where(half, np.nan, data.y), {"original_y": old} if "old" in how else {}
    model = sprl.fit(data.X, y, data.clean_idx, task="classification", **options)
    assert model.estimate("share")["estimate"][1] == pytest.approx(
        np.mean(data.y_true > 0), abs=0.06
    )


@pytest.mark.parametrize(
    "hold", [pd.DataFrame.copy, pl.from_pandas, pa.table, lambda table: dd.from_pandas(table, 3)]
)
def test_issues_carry_the_rows_own_columns(hold):
    model = fit(hold(TABLE))
    issues = model.issues(9, columns=["price", "order"])
    assert type(issues) is type(model.issues())
    rows = np.asarray(issues["row"])
    assert np.asarray(issues["order"]).tolist() == TABLE["order"][rows].tolist()
    assert model.issues(0, columns=True).shape == (0, 4 + TABLE.shape[1])


def test_own_columns_survive_a_repeated_index_taken_names_and_a_later_change():
    table = TABLE.rename(columns={"order": "row"}).set_axis(np.arange(600) // 2)
    model = fit(table)
    del table["row"]
    issues = model.issues(9, columns="row")
    assert issues.columns.tolist() == ["row", "given", "suggested", "probability", "row_"]
    assert issues["row_"].tolist() == TABLE["order"][issues["row"]].tolist()


def test_a_saved_model_holds_no_cells_and_takes_the_table_again(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = sprl.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.issues(table=TABLE), model.issues(columns=True))
    with pytest.raises(ValueError, match="table="):
        loaded.issues(columns=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "prize"}, "price"),
        ({"columns": 3}, "names of columns"),
        ({"table": TABLE[:50]}, "50 rows"),
        ({"table": TABLE[::-1]}, "same order"),
        ({"table": TABLE.to_numpy()}, "must be a pandas"),
    ],
)
def test_bad_columns_and_tables(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.issues(**options)


def test_a_network_takes_reviewed_rows():
    torch = pytest.importorskip("torch")
    data = make_classification(80, 600, 3)
    torch.manual_seed(0)
    network, picked = torch.nn.Linear(3, 2), np.argsort(data.X @ data.coef)[:150]
    y = np.where(np.isin(np.arange(680), picked), data.y_true, data.y)
    options = {"epochs": 6, "optimizer": lambda weights: torch.optim.Adam(weights, 0.05)}
    model = sprl.torch.fit(network, data.X, y, data.clean_idx, reviewed_idx=picked, **options)
    assert not model.issue_probability[picked].any()
    _, _, low, high = model.estimate("share")[1]
    assert low < np.mean(data.y_true > 0) < high
    with pytest.raises(ValueError, match="no random sample"):
        sprl.torch.fit(network, data.X, y, picked, **options).estimate("share")


@pytest.mark.parametrize("keeps_old_labels", [False, True])
def test_an_odd_number_that_a_review_confirms_is_no_longer_a_suspect(keeps_old_labels):
    data = make_regression(60, 600, 3, 0.1)
    old, odd = data.y.copy(), np.setdiff1d(np.arange(9), data.clean_idx)[:2]
    old[odd] = 40, 1e6
    options = {"original_y": old} if keeps_old_labels else {}
    assert np.isin(odd, sprl.fit(data.X, old, data.clean_idx, **options).issues()["row"]).all()
    model = sprl.fit(data.X, old, data.clean_idx, reviewed_idx=odd, **options)
    assert not np.isin(odd, model.issues(660)["row"]).any()
