import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_moons
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import sprl
from sprl.datasets import corrupt, make_classification, make_regression

DATA = make_classification(90, 900, 6, 0.7)
MASK = np.isin(np.arange(990), DATA.clean_idx)

COPIES = "calibration holds out a whole row, but only one of its copies; the preset is exact"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": COPIES,
    "check_sample_weight_equivalence_on_sparse_data": COPIES,
}


@parametrize_with_checks(
    [sprl.SPRLRegressor(), sprl.SPRLClassifier()],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_estimators_are_the_function():
    classifier = sprl.SPRLClassifier(alpha=2).fit(DATA.X, DATA.y, MASK)
    assert_array_equal(classifier.coef_[0], sprl.fit(DATA.X, DATA.y, MASK, alpha=2).coef)
    assert not hasattr(sprl.SPRLClassifier(preset="paper"), "predict_proba")
    data = make_regression(20, 200, 3)
    regressor = sprl.SPRLRegressor(preset="paper").fit(data.X, data.y)
    assert_array_equal(regressor.coef_, sprl.fit(data.X, data.y, preset="paper").coef)


@pytest.mark.parametrize("positions", [DATA.clean_idx, DATA.clean_idx.tolist(), MASK * 1])
def test_positions_are_refused(positions):
    with pytest.raises(TypeError, match="one boolean a row"):
        sprl.SPRLClassifier().fit(DATA.X, DATA.y, clean_mask=positions)
    with pytest.raises(TypeError, match="one boolean a row"):
        sprl.CleanKFold(positions)


def test_clean_k_fold_tests_only_on_clean_rows():
    splits = list(sprl.CleanKFold(MASK, 4).split(DATA.X, DATA.y))
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), DATA.clean_idx)
    for train, test in splits:
        assert_array_equal(np.sort(np.concatenate([train, test])), np.arange(990))
    assert np.ptp([np.sum(DATA.y[test] == 1) for _, test in splits]) <= 1
    with pytest.raises(ValueError, match="length 990"):
        next(sprl.CleanKFold(MASK).split(DATA.X[:50]))


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches_pass_the_mask_on(routing):
    # Most noisy labels are flipped, so a fit that lost the mask would be mostly wrong.
    pipeline = Pipeline([("scale", StandardScaler()), ("sprl", sprl.SPRLClassifier())])
    params, folds = (
        {"clean_mask" if routing else "sprl__clean_mask": MASK},
        sprl.CleanKFold(MASK, 3),
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        assert cross_val_score(pipeline, DATA.X, DATA.y, cv=folds, params=params).mean() > 0.85
        search = GridSearchCV(pipeline, {"sprl__refit": ["auto", False]}, cv=folds)
        assert search.fit(DATA.X, DATA.y, **params).score(DATA.X, DATA.y_true) > 0.9


@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(15), SVC(), DecisionTreeClassifier(max_depth=8)]
)
def test_a_paced_classifier_beats_the_linear_model_and_itself(estimator):
    X, true = make_moons(1500, noise=0.15, random_state=0)
    y = corrupt(true, [[0.5, 0.5], [0.05, 0.95]], None, range(100))
    model = sprl.fit(X, y, range(100), estimator=estimator)
    rivals = sprl.fit(X, y, range(100)), sklearn.clone(estimator).fit(X, y)
    assert np.mean(model.predict(X) == true) > 0.03 + max(
        np.mean(m.predict(X) == true) for m in rivals
    )
    assert f1_score(y != true, model.issue_probability > 0.5) > 0.85
    assert not hasattr(estimator, "classes_")
    assert not hasattr(model, "coef")


def test_a_paced_regressor_takes_a_frame_with_text(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-3, 3, 1200), "side": rng.choice(["l", "r"], 1200)})
    true = np.sin(2 * X["x"]) * np.where(X["side"] == "l", 1, 2)
    y = corrupt(true + 0.1 * rng.normal(size=1200), "uniform", 0.4, range(100))
    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    trees = make_pipeline(encoder, HistGradientBoostingRegressor(max_iter=25, learning_rate=0.25))
    model = sprl.fit(X, y, range(100), estimator=trees)
    assert np.std(model.predict(X) - true) < 0.2
    assert model.noise_rate == pytest.approx(0.4, abs=0.06)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_given_schedule_paces_an_estimator():
    schedule = {"lambda_init": 0.5, "lambda_max": 2, "mu": 2}
    model = sprl.fit(DATA.X, DATA.y, MASK, estimator=KNeighborsClassifier(), **schedule)
    assert_allclose(model.history.threshold, [0.5, 1, 2])
    assert (
        sprl.evaluate(DATA.X, DATA.y, MASK, estimator=KNeighborsClassifier(25))
        .scores["all_rows"]
        .excess
        > 0.3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": SVC(), "alpha": 1}, "alpha is an option of the linear model"),
        ({"estimator": SVC(), "task": "regression"}, "is for classification"),
        ({"estimator": SVC}, "instance"),
        ({"estimator": StandardScaler()}, "classifier or a regressor"),
    ],
)
def test_bad_estimators(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sprl.fit(DATA.X, DATA.y, MASK, **options)


def test_a_clone_keeps_its_anchor_fitted():
    anchor = LogisticRegression().fit(DATA.X, DATA.y_true)
    estimator = sklearn.clone(sprl.SPRLClassifier(anchor=anchor, theta=1e9, refit=False))
    coef = estimator.fit(DATA.X, DATA.y, MASK).coef_
    assert np.corrcoef(coef[0], anchor.coef_[0])[0, 1] > 0.9999


def test_class_weight_reaches_the_last_step_of_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    plain, weighted = (
        sprl.fit(DATA.X, DATA.y_true, MASK, estimator=pipeline, class_weight=weight)
        for weight in (None, {1: 9})
    )
    assert weighted.estimator[-1].intercept_ > plain.estimator[-1].intercept_ + 0.5


@pytest.mark.parametrize(
    ("mask", "advice"), [(1 * MASK, "0s and 1s"), (pd.array([None, *MASK[1:]]), "missing")]
)
def test_a_mask_that_is_not_boolean_gets_fitting_advice(mask, advice):
    with pytest.raises(TypeError, match=advice):
        sprl.SPRLClassifier().fit(DATA.X, DATA.y, mask)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_a_one_column_y_in_another_order_is_refused():
    with pytest.raises(ValueError, match="another order"):
        sprl.SPRLClassifier().fit(pd.DataFrame(DATA.X), pd.DataFrame(DATA.y)[::-1], MASK)


def test_a_subclass_with_fewer_parameters_clones():
    class Short(sprl.SPRLRegressor):
        def __init__(self, alpha=None):
            super().__init__(alpha=alpha)

    assert sklearn.clone(Short(3)).alpha == 3


def test_reviewed_rows_groups_and_issues_are_the_functions():
    reviewed, groups = ~MASK & (np.arange(990) % 11 == 0), np.arange(990) // 3
    y = np.where(reviewed, DATA.y_true, DATA.y)
    classifier = sprl.SPRLClassifier().fit(DATA.X, y, MASK, reviewed_mask=reviewed, groups=groups)
    model = sprl.fit(DATA.X, y, MASK, reviewed_idx=reviewed, groups=groups)
    assert_array_equal(classifier.issues(20), model.issues(20))
    assert f"({reviewed.sum()} of them reviewed)" in repr(classifier.model_)
    issues = classifier.issues(5, table=pd.DataFrame({"customer": groups}))
    assert_array_equal(issues["customer"], issues["row"] // 3)
    with pytest.raises(ValueError, match="groups has length 5"):
        classifier.fit(DATA.X, y, MASK, groups=range(5))
    with pytest.raises(TypeError, match="reviewed_mask must be one boolean a row"):
        classifier.fit(DATA.X, y, MASK, reviewed_mask=np.flatnonzero(reviewed))
    with pytest.raises(sklearn.exceptions.NotFittedError):
        sprl.SPRLClassifier().issues()


def test_routing_slices_the_reviewed_mask_and_the_groups():
    reviewed = ~MASK & (np.arange(990) % 11 == 0)
    params = {"clean_mask": MASK, "reviewed_mask": reviewed, "groups": np.arange(990) // 3}
    y, folds = np.where(reviewed, DATA.y_true, DATA.y), sprl.CleanKFold(MASK, 2)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            sprl.SPRLClassifier(), DATA.X, y, cv=folds, params=params, return_estimator=True
        )
    assert f"({reviewed.sum()} of them reviewed)" in repr(found["estimator"][0].model_)


def test_every_option_of_fit_is_a_parameter():
    by_row = {"X", "y", "clean_idx", "reviewed_idx", "groups", "sample_weight", "original_y"}
    options = inspect.signature(sprl.fit).parameters.keys() - by_row - {"task"}
    assert sprl.SPRLRegressor().get_params().keys() == options


def test_a_tolerance_spares_the_small_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + 0.01 * rng.normal(size=600)
    y[100:130] += 1
    y[130:160] += 10
    strict, lenient = (sprl.SPRLRegressor(tolerance=each) for each in (None, 3))
    mask = np.arange(600) < 100
    assert set(strict.fit(X, y, mask).issues()["row"]) == set(range(100, 160))
    assert set(lenient.fit(X, y, mask).issues()["row"]) == set(range(130, 160))
    del lenient.tolerance  # as in a pickle of 0.3.0
    assert sklearn.clone(lenient).tolerance is None


def test_the_learner_is_a_parameter():
    X, true = make_moons(800, noise=0.1, random_state=0)
    y, mask = corrupt(true, "symmetric", 0.2, range(80)), np.arange(800) < 80
    linear, trees = (sprl.SPRLClassifier(learner=each) for each in ("linear", "trees"))
    assert trees.fit(X, y, mask).score(X, true) > linear.fit(X, y, mask).score(X, true) + 0.04
    del linear.learner  # as in a pickle of 0.2.0
    assert sklearn.clone(linear).learner == "linear"


def test_tags_follow_the_estimator():
    inner = HistGradientBoostingRegressor(), SVR(kernel="precomputed")
    boosted, kernel = (get_tags(sprl.SPRLRegressor(estimator=each)).input_tags for each in inner)
    assert (boosted.allow_nan, boosted.sparse, kernel.pairwise) == (True, False, True)
    assert not get_tags(sprl.SPRLRegressor()).input_tags.allow_nan
    assert "SVR" in repr(sprl.SPRLRegressor(estimator=SVR))
