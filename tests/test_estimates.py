"""model.estimate: its intervals cover, and it refuses where they could not."""

import pickle
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from tables import make_orders

import sprl
from sprl._results.intervals import Population, Sample, estimate_means, student_quantile
from sprl.datasets import corrupt, make_classification, make_regression

TABLE, TRUTH = make_orders()


def fit_on_sample(X, old, truth, clean, **options):
    y = np.where(np.isin(np.arange(len(old)), clean), truth, old)
    return sprl.fit(X, y, clean, original_y=old, **options)


def covers(found, truth):
    return (found["low"] <= truth) & (truth <= found["high"])


@pytest.fixture(scope="module")
def model():
    return sprl.fit_table(TABLE, "label", verified="checked", learner="linear")


def interval_of(values, guesses, rows, kind="binary", new_rows=False):
    layers = guesses[:, None]
    everything = Population(np.array([len(values)]), *(np.sum(layers**k, 0)[None] for k in (1, 2)))
    sample = Sample(values[rows], layers[rows], np.zeros(len(rows), int), None)
    return np.ravel(estimate_means(sample, everything, 0.95, kind=kind, new_rows=new_rows))


@pytest.mark.parametrize("freedom", [1, 2, 3, 5, 30, 1000])
def test_students_quantiles(freedom):
    expected = stats.t.ppf(0.975, freedom)
    assert student_quantile(0.975, np.array([freedom]))[0] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("hits", [0, 1, 3, 24, 100, 198])
def test_with_no_guesses_a_share_gets_about_its_mid_p_limits(hits):
    values = (np.arange(200_000) % 200 < hits) * 1.0
    found = interval_of(values, np.zeros(len(values)), np.arange(200))

    def excess(share, tail):
        return stats.binom.cdf(hits, 200, share) - stats.binom.pmf(hits, 200, share) / 2 - tail

    low = optimize.brentq(excess, 0, 1, 0.975) if hits else 0
    high = optimize.brentq(excess, 0, 1, 0.025)
    assert_allclose(found.clip(0, 1), [hits / 200, low, high], atol=0.002)


def test_a_sample_with_no_mistake_leaves_three_in_n_each_way():
    values = (np.arange(100_000) % 4 == 0) * 1.0
    assert_allclose(interval_of(values, values, np.arange(100)), [0.25, 0.22, 0.28], atol=0.002)


@pytest.mark.parametrize("n_wrong", [10, 20, 40, 50, 60, 70, 100])
def test_a_few_mistakes_that_nothing_predicts_are_covered(n_wrong):
    rng, labels = np.random.default_rng(0), (np.arange(2000) < 500) * 1.0
    values = labels * (np.arange(2000) >= n_wrong)
    draws = [rng.choice(2000, 100, replace=False) for _ in range(300)]
    _, low, high = np.transpose([interval_of(values, labels, rows) for rows in draws])
    assert np.mean((low <= values.mean()) & (values.mean() <= high)) > 0.91


def test_a_sample_with_no_wrong_label_never_rules_out_that_all_are_right():
    doubts = np.where(np.arange(2000) < 100, 0.0, np.random.default_rng(0).random(2000) * 0.1)
    _, low, high = interval_of(np.zeros(2000), doubts, np.arange(100))
    assert low <= 0 < high


def test_the_error_allows_for_held_out_classes_that_are_a_little_too_good():
    """A sixth of the sample's mistakes are hidden, as where its labels steered the noisy rows."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(300):
        mistakes = (rng.random(2000) < 0.08 * 5 / 6) * 1.0
        _, low, high = interval_of(mistakes, np.zeros(2000), np.arange(300), new_rows=True)
        hits.append(low <= 0.08 <= high)
    assert np.mean(hits) > 0.94


def test_heavy_tailed_squared_errors_are_covered():
    """Half the labels are wrong, so only the other half show the model's errors."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(400):
        squares = rng.lognormal(0, 0.75, 2000) ** 2
        guesses = squares * (rng.random(2000) < 0.5)
        _, low, high = interval_of(squares, guesses, np.arange(100), "squares", new_rows=True)
        hits.append(low <= np.exp(2 * 0.75**2) <= high)
    assert np.mean(hits) > 0.94


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("guessing", ["well", "at random", "backwards", "rarely wrong"])
def test_shares_are_covered_whatever_the_guesses(share, guessing):
    rng = np.random.default_rng(0)
    values = (rng.random(5000) < share) * 1.0
    guesses = {
        "well": np.clip(values + rng.normal(0, 0.3, 5000), 0, 1),
        "at random": rng.random(5000),
        "backwards": 1 - values * (rng.random(5000) < 0.7),
        "rarely wrong": np.maximum(values, rng.random(5000) < 0.015),
    }[guessing]
    draws = [rng.choice(5000, 100, replace=False) for _ in range(300)]
    _, low, high = np.transpose([interval_of(values, guesses, rows) for rows in draws])
    assert np.mean((low <= values.mean()) & (values.mean() <= high)) > 0.91


def test_whole_fits_cover_the_truth_and_beat_the_sample_alone():
    data, rng = make_classification(0, 1500, 4, 0), np.random.default_rng(0)
    truth = data.y_true
    old = corrupt(truth, [[0.6, 0.4], [0.05, 0.95]])
    hits, widths = [], []
    for _ in range(40):
        clean = rng.choice(1500, 100, replace=False)
        model = fit_on_sample(data.X, old, truth, clean)
        share, rate, accuracy = map(model.estimate, ("share", "noise_rate", "accuracy"))
        hits.append(
            [
                covers(share, np.mean(truth > 0))[1],
                covers(rate, np.delete(old != truth, clean).mean())[0],
                covers(accuracy, np.mean(old == truth))[0],
                covers(model.estimate("error"), np.mean(model.predict(data.X) != truth))[0],
            ]
        )
        widths.append(share["high"][1] - share["low"][1])
    assert np.mean(hits, axis=0).min() >= 0.875
    assert np.mean(widths) < 0.5 * 2 * 1.96 * 0.05


def test_a_mean_is_covered_when_every_label_is_biased():
    data, rng = make_regression(0, 1000, 4, 0), np.random.default_rng(0)
    truth = data.y_true + rng.normal(size=1000)
    old = 3 + 0.7 * truth + rng.normal(0, 0.2, 1000)
    found = np.concatenate(
        [
            fit_on_sample(data.X, old, truth, rng.choice(1000, 100, replace=False)).estimate("mean")
            for _ in range(30)
        ]
    )
    assert covers(found, truth.mean()).mean() >= 0.85
    assert np.mean(found["high"] - found["low"]) < 0.5 * 2 * 1.96 * truth.std() / 10


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e9, 0), (1, 1e6)])
def test_numbers_keep_their_units(scale, offset):
    data = make_regression(60, 600, 3)
    plain, moved = (sprl.fit(data.X, y, data.clean_idx) for y in (data.y, scale * data.y + offset))
    for quantity, shift in (("mean", offset), ("error", 0)):
        found = (np.array(moved.estimate(quantity).tolist()) - shift) / scale
        assert_allclose(found, plain.estimate(quantity).tolist(), atol=2e-3)


def test_a_wild_label_does_not_move_the_mean():
    data = make_regression(60, 600, 3)
    old = corrupt(data.y_true, "shuffled", 0.2)
    old[np.setdiff1d(np.arange(9), data.clean_idx)[0]] = 1e200
    found = fit_on_sample(data.X, old, data.y_true, data.clean_idx).estimate("mean")
    assert covers(found, data.y_true.mean())[0]
    assert found["high"][0] - found["low"][0] < 0.3


def test_shares_follow_the_classes_and_sum_to_one(model):
    found = model.estimate("share")
    assert found.columns.tolist() == ["class", "estimate", "low", "high"]
    assert found["class"].tolist() == model.classes.tolist()
    assert found["estimate"].sum() == pytest.approx(1)
    assert covers(found, np.mean(TRUTH[:, None] == model.classes, axis=0)).all()
    narrow = model.estimate("share", level=0.5)
    assert ((found["low"] < narrow["low"]) & (narrow["high"] < found["high"])).all()


def test_by_a_column_or_by_values(model):
    found = model.estimate("noise_rate", by="city")
    assert found.columns.tolist() == ["city", "estimate", "low", "high", "verified"]
    cities = TABLE["city"].fillna("~")
    assert found["city"].fillna("~").tolist() == sorted(set(cities))
    assert found["verified"].tolist() == cities[:80].value_counts().sort_index().tolist()
    rates = (TABLE["label"] != TRUTH)[80:].groupby(cities).mean()
    assert covers(found, rates.to_numpy()).all()
    pd.testing.assert_frame_equal(model.estimate("noise_rate", by=TABLE["city"]), found)


@pytest.mark.parametrize(
    "hold", [pd.Series, pl.from_pandas, np.asarray, lambda s: s.dt.to_period("Y")]
)
def test_by_dates(model, hold):
    years = TABLE["day"].dt.year.where(TABLE.index != 3)
    found = model.estimate(
        "accuracy", by=hold(pd.to_datetime(years.astype("Int64").astype("string"), format="%Y"))
    )
    assert_allclose(found.iloc[:, 1:], model.estimate("accuracy", by=years).iloc[:, 1:])
    assert found.iloc[:, 0].isna().tolist() == [False, False, False, True]


def test_a_part_with_no_verified_row_claims_nothing(model):
    last = model.estimate("share", by=np.arange(600) >= 300).iloc[-1]
    assert (last["verified"], last["low"], last["high"]) == (0, 0, 1)


def test_with_every_row_verified_the_figures_are_exact():
    model = sprl.fit_table(TABLE.assign(checked=TRUTH), "label", verified="checked")
    assert_allclose(model.estimate("share").iloc[0, 1:].astype(float), np.mean(TRUTH == "late"))
    assert_allclose(model.estimate("accuracy"), np.mean(TABLE["label"] == TRUTH))


def test_scores_that_know_the_sample_are_set_aside():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=1000)
    X, old = rng.normal(size=(1000, 3)), truth + rng.normal(0, 0.3, 1000)
    model = fit_on_sample(X, old, truth, np.arange(100))
    honest, checked = model.estimate("mean"), model._audit.checked
    before = replace(checked.before, predicted=checked.truth, best=checked.truth)
    model._verdict = replace(model._audit, checked=replace(checked, before=before))
    assert_allclose(model.estimate("mean").tolist(), honest.tolist(), atol=0.03)
    with pytest.raises(ValueError, match="no held-out predictions"):
        model.estimate("error")


def crowd(seed):
    """Each of 150 people labels about a dozen rows, and gets a third of them wrong."""
    rng, truth = np.random.default_rng(seed), np.arange(600) % 2
    answers = np.where(rng.random((600, 150)) < 0.33, 1 - truth[:, None], truth[:, None])
    table = pd.DataFrame(np.where(rng.random((600, 150)) < 0.02, answers, np.nan)).add_prefix("p")
    checked = np.where(rng.random(600) < 0.5, truth, np.nan)
    return table.assign(x=rng.normal(size=600), checked=checked), list(table), truth


def test_a_model_of_many_sources_seems_no_better_on_the_sample_than_it_is():
    on_sample, elsewhere = [], []
    for seed in range(3):
        table, people, truth = crowd(seed)
        audit = sprl.fit_table(table, people, verified="checked", learner="linear")._audit
        on_sample.append(np.mean(audit.checked.before.best != audit.checked.truth))
        elsewhere.append(np.mean((audit.best != truth)[~audit.clean]))
    assert np.mean(on_sample) == pytest.approx(np.mean(elsewhere), abs=0.045)


@pytest.mark.parametrize(("n_features", "n_classes"), [(1, 2), (30, 2), (3, 3)])
def test_with_useless_features_the_error_is_that_of_guessing(n_features, n_classes):
    for seed in range(6):
        rng, y = np.random.default_rng(seed), np.arange(600) % n_classes
        model = sprl.fit(rng.normal(size=(600, n_features)), y, rng.permutation(600)[:200])
        assert model.estimate("error")["estimate"][0] == pytest.approx(1 - 1 / n_classes, abs=0.1)


def test_it_says_what_is_needed():
    data = make_classification(60, 600, 3)
    X, y, clean = data.X, data.y, data.clean_idx
    with pytest.raises(ValueError, match=r"at least 20 verified rows.*has 0"):
        sprl.fit(X, y, reviewed_idx=clean).estimate("share")
    with pytest.raises(ValueError, match="has 5"):
        sprl.fit(X, y, clean[:5]).estimate("share")
    with pytest.raises(ValueError, match="original_y"):
        sprl.fit(X, y, clean).estimate("noise_rate")
    with pytest.raises(ValueError, match="no random sample"):
        fit_on_sample(X, y, data.y_true, np.argsort(X[:, 0])[:60]).estimate("share")
    old = pickle.loads((Path(__file__).parent / "saved" / "0.2.0_linear.pickle").read_bytes())
    with pytest.raises(ValueError, match="Fit it again"):
        old.estimate("noise_rate")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantity": "mean"}, 'Ask for "share"'),
        ({"quantity": "shares"}, "quantity"),
        ({"quantity": "share", "level": 95}, "level"),
        ({"quantity": "share", "by": "cty"}, "city"),
        ({"quantity": "share", "by": np.zeros(5)}, "length 5"),
        ({"quantity": "share", "by": ["city", "gift"]}, "one column"),
        ({"quantity": "share", "by": "city", "table": TABLE[::-1]}, "same order"),
    ],
)
def test_bad_arguments(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.estimate(**arguments)


def test_a_saved_model_gives_the_same_figures(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = sprl.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    for quantity in ("share", "noise_rate", "accuracy", "error"):
        expected = model.estimate(quantity, by="gift")
        pd.testing.assert_frame_equal(loaded.estimate(quantity, by="gift", table=TABLE), expected)
    with pytest.raises(ValueError, match="table="):
        loaded.estimate("share", by="gift")


@pytest.mark.parametrize(
    ("hold", "kind"),
    [(pl.from_pandas, pl.DataFrame), (lambda t: dd.from_pandas(t, 3), pd.DataFrame)],
)
def test_other_frames_give_like_figures(model, hold, kind):
    other = sprl.fit_table(hold(TABLE), "label", verified="checked", learner="linear")
    for how in ({}, {"by": "gift"}):
        found = other.estimate("share", **how)
        assert isinstance(found, kind)
        assert_allclose(found["low"], model.estimate("share", **how)["low"], atol=0.02)


def test_a_network_has_estimates_but_for_its_error():
    torch = pytest.importorskip("torch")
    data = make_classification(80, 400, 3)
    torch.manual_seed(0)
    model = sprl.torch.fit(torch.nn.Linear(3, 2), data.X, data.y, data.clean_idx, epochs=4)
    assert covers(model.estimate("share"), np.mean(data.y_true > 0))[1]
    with pytest.raises(ValueError, match="no held-out predictions"):
        model.estimate("error")
