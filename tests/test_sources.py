"""Several label columns, confidence, segments and patterns, for classes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import sprl
from sprl._base import core
from sprl._data.provenance import SourceAnswers
from sprl._noise.segments import find_segments

N, VERIFIED = 2000, 100
CLASSES = np.array(["ant", "bee", "cat"], object)


def rows(seed, n_classes=3, signal=1.0, n=N):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    table = pd.DataFrame(X, columns=list("abcd"))
    table["region"] = rng.choice(["North", "South", "East", "West"], n)
    logits = signal * 1.5 * X[:, :n_classes] + rng.gumbel(size=(n, n_classes))
    return rng, table, logits.argmax(axis=1)


def flipped(rng, y, rate, n_classes=3):
    others = (y + rng.integers(1, n_classes, len(y))) % n_classes
    return np.where(rng.random(len(y)) < rate, others, y)


def named(codes, present=True):
    return np.where(present, CLASSES[codes], None)


def filled(table, truth, answers):
    checked = named(truth, np.arange(len(truth)) < VERIFIED)
    return pd.concat([table, pd.DataFrame({**answers, "checked": checked})], axis=1)


def fit(table, truth, answers, verified="checked", **options):
    options = {"learner": "linear", "n_threads": 1, **options}
    table = filled(table, truth, answers)
    table = table if verified else table.drop(columns="checked")
    return sprl.fit_table(table, list(answers), verified=verified, **options)


def error(model, truth):
    return np.mean(model.labels() != CLASSES[truth])


def crowd(seed, rates=(0.05, 0.2, 0.4, 0.6, 0.65), coverage=0.6, n=N):
    rng, table, truth = rows(seed, n=n)
    answers = {
        f"worker {k}": named(flipped(rng, truth, rate), rng.random(n) < coverage)
        for k, rate in enumerate(rates)
    }
    return table, truth, answers


def random_answers(seed, n=3000, n_sources=7, n_classes=4):
    rng = np.random.default_rng(seed)
    dense = rng.integers(n_classes, size=(n, n_sources))
    present = rng.random(dense.shape) < 0.4
    starts = np.append(0, present.sum(axis=1).cumsum())
    answers = SourceAnswers(starts, present.nonzero()[1].astype(np.int32), dense[present] * 1.0, 7)
    return rng, np.where(present, dense, -1), answers


@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_core_agrees_with_dense_algebra(n_threads):
    rng, dense, answers = random_answers(0)
    one_hot = (dense[:, :, None] == np.arange(4)).reshape(len(dense), -1) * 1.0
    table, priors, weights = rng.normal(size=(28, 4)), rng.normal(size=(3000, 4)), rng.random(3000)
    assert np.allclose(core.add_log_likelihoods(*answers.arrays, table, n_threads), one_hot @ table)
    for prior in priors, priors[:1]:
        posterior = softmax(one_hot @ table + prior, axis=1) * weights[:, None]
        counts = core.expected_counts(*answers.arrays, table, prior, weights, n_threads)
        assert np.allclose(counts, np.vstack([one_hot.T @ posterior, posterior.sum(axis=0)]))


def test_a_tie_goes_to_the_first_column():
    _, dense, answers = random_answers(1, n=500)
    said = [[label for label in row if label >= 0] for row in dense.tolist()]
    expected = [max(row, key=row.count) if row else -1 for row in said]
    assert core.majority(*answers.arrays, 4).tolist() == expected


def test_the_core_refuses_answers_out_of_range():
    _, _, answers = random_answers(2)
    starts, sources, values = answers.arrays
    for bad in (starts + 1, sources, values), (starts, sources + 1, values):
        with pytest.raises(ValueError, match=r"starts|source"):
            core.add_log_likelihoods(*bad, np.zeros((28, 4)), 1)
    with pytest.raises(ValueError, match="answer is out of range"):
        core.majority(starts, sources, values, 3)


def test_answers_are_taken_and_joined_by_row():
    rng, dense, answers = random_answers(3)
    picked = rng.permutation(3000)[:200]
    joined = SourceAnswers.joined([answers[picked], answers[slice(5, 9)]])
    expected = np.vstack([dense[picked], dense[5:9]])
    assert joined.values.tolist() == expected[expected >= 0].tolist()
    assert joined.rows.tolist() == np.nonzero(expected >= 0)[0].tolist()


@pytest.mark.parametrize("verified", ["checked", None])
def test_a_crowd_beats_its_majority_and_each_worker_is_rated(verified):
    table, truth, answers = crowd(0)
    model, frame = fit(table, truth, answers, verified), pd.DataFrame(answers)
    majority = frame.mode(axis=1)[0]
    assert error(model, truth) < 0.5 * np.mean((majority != CLASSES[truth])[majority.notna()])
    sources = model.sources()
    accuracy = [np.mean((c == CLASSES[truth])[c.notna()]) for _, c in frame.items()]
    assert sources["source"].tolist() == list(answers)
    assert np.allclose(sources["coverage"], frame.notna().mean())
    assert np.allclose(sources["accuracy"], accuracy, atol=0.03)
    issues = model.issues()
    really_wrong = np.mean(issues["given"] != CLASSES[truth[issues["row"]]])
    assert issues["probability"].mean() == pytest.approx(really_wrong, abs=0.05)
    assert not frame.isna().all(axis=1)[issues["row"]].any()


def test_the_order_of_the_columns_does_not_matter():
    table, truth, answers = crowd(1)
    forwards, backwards = (fit(table, truth, dict(list(answers.items())[::k])) for k in (1, -1))
    assert np.mean(forwards.labels() != backwards.labels()) < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "trees"},
        {"estimator": LogisticRegression()},
        {"loss": "hinge"},
        {"loss": "gce"},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_every_learner_gains_from_the_sources(options):
    table, truth, answers = crowd(2)
    assert error(fit(table, truth, answers, **options), truth) < 0.13  # The majority has 0.25.


@pytest.mark.parametrize("options", [{"preset": "paper"}, {"correction": "backward"}], ids=str)
def test_options_that_need_one_matrix_judge_the_majority(options):
    table, truth, answers = crowd(2)
    model = fit(table, truth, answers, **options)
    assert np.mean(model.predict(table) == CLASSES[truth]) > 0.6
    assert len(model.sources()) == 5


def test_hundreds_of_sparse_sources():
    rates = np.random.default_rng(0).uniform(0.05, 0.6, 300)
    table, truth, answers = crowd(3, rates, coverage=0.012)
    model = fit(table, truth, answers)
    assert error(model, truth) < 0.13
    assert np.corrcoef(model.sources()["accuracy"], 1 - rates)[0, 1] > 0.75


def test_sources_with_no_overlap_are_told_apart_by_the_features():
    rng, table, truth = rows(4, signal=2)
    vendor, rates = rng.integers(4, size=N), [0.6, 0.03, 0.03, 0.03]
    answers = {f"v{k}": named(flipped(rng, truth, p), vendor == k) for k, p in enumerate(rates)}
    assert np.allclose(
        fit(table, truth, answers).sources()["accuracy"], 1 - np.array(rates), 0, 0.06
    )


def test_verified_rows_expose_sources_that_copy_each_other():
    rng, table, truth = rows(5)
    poor = flipped(rng, truth, 0.4)
    answers = {f"copy {k}": named(flipped(rng, poor, 0.02)) for k in range(3)}
    model = fit(table, truth, answers | {"good": named(flipped(rng, truth, 0.1))})
    assert error(model, truth) < 0.15


def test_a_class_that_no_source_gives():
    rng, table, truth = rows(6, signal=2)
    guesses = (np.where(truth == 2, rng.integers(2, size=N), truth) for _ in range(3))
    model = fit(table, truth, {f"s{k}": named(each) for k, each in enumerate(guesses)})
    assert np.mean(model.labels()[truth == 2] == "cat") > 0.85


def test_a_class_that_never_wins_a_vote_is_still_a_class():
    _, table, truth = rows(7, n_classes=2)
    stray = np.where(np.arange(N) % 500 == 499, 2, truth)
    model = fit(table, truth, {"x": named(truth), "y": named(truth), "z": named(stray)})
    assert model.classes.tolist() == CLASSES.tolist()
    assert error(model, truth) == 0


def test_the_silence_of_rules_is_evidence():
    rng, table, truth = rows(8, n_classes=2, signal=0.2)
    fires = rng.random((5, N)) < np.where(truth == 1, 0.4, 0.02)
    model = fit(table, truth, {f"rule {k}": named(1, each) for k, each in enumerate(fires)})
    assert np.mean(model.labels()[~fires.any(axis=0)] == "ant") > 0.9
    assert error(model, truth) < 0.12


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_sources", [1, 3])
def test_right_labels_raise_no_issue_and_no_pattern(seed, n_sources):
    rng, table, truth = rows(seed, signal=0.3 + seed)
    table["sure"] = rng.random(N)
    answers = {f"s{k}": named(truth, rng.random(N) < 0.8) for k in range(n_sources)}
    model = fit(table, truth, answers, confidence="sure")
    assert len(model.issues()) == len(model.patterns()) == 0


def test_confidence_is_evidence_in_any_units_and_no_feature():
    rng, table, truth = rows(9)
    sure = rng.random(N)
    answers = {"llm": named(flipped(rng, truth, 0.7 * (1 - sure) ** 2))}
    plain = fit(table, truth, answers)
    models = [
        fit(table.assign(sure=each), truth, answers, confidence="sure")
        for each in (sure, 100 * np.log(sure))
    ]
    assert error(models[0], truth) < error(plain, truth) - 0.01
    assert np.allclose(models[0].issue_probability, models[1].issue_probability)
    assert "sure" not in models[0].feature_names


def faulty(seed, column, n=N):
    rng, table, truth = rows(seed, n=n)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365, size=n), "D")
    table["note"] = np.where(rng.random(n) < 0.25, np.nan, rng.normal(size=n))
    inside = {
        "region": table["region"] == "East",
        "day": table["day"].between("2024-05-01", "2024-07-31"),
        "d": table["d"] > 0.7,
        "note": table["note"].isna(),
    }[column].to_numpy()
    return table, truth, flipped(rng, truth, np.where(inside, 0.8, 0.02)), inside


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("region", "region is 'East'"),
        ("day", "day is from 2024-0"),
        ("d", "d is at least 0."),
        ("note", "note is missing"),
    ],
)
def test_a_faulty_segment_is_named_and_repaired(column, words):
    table, truth, given, inside = faulty(10, column)
    model = fit(table, truth, {"label": named(given)})
    (pattern,) = model.patterns().itertuples()
    assert (pattern.kind, pattern.column) == ("segment", column)
    assert pattern.description.startswith(words)
    assert pattern.rows == pytest.approx(inside.sum(), rel=0.2)
    assert pattern.rate_inside == pytest.approx(0.8, abs=0.15)  # Its edges are estimates too.
    assert pattern.rate_outside < 0.08
    assert error(model, truth) < 0.6 * np.mean(given != truth)


@pytest.mark.parametrize("rates", [(0.1, 0.1), (0.3, 0.3), (0.0, 0.5)], ids=str)
def test_even_noise_seldom_shows_a_segment(rates):
    """In the last, mistakes follow the true class, which the first column predicts."""
    rng, n_found, categorical = np.random.default_rng(0), 0, np.arange(6) >= 4
    for _ in range(100):
        values = np.hstack([rng.normal(size=(100, 4)), rng.integers(8, size=(100, 2))])
        classes = (values[:, 0] + 0.3 * rng.normal(size=100) > 0).astype(int)
        wrong = rng.random(100) < np.array(rates)[classes]
        n_found += len(find_segments(values, categorical, wrong, classes)) > 0
    assert n_found <= 5


def test_a_confusion_is_named_and_even_noise_is_not():
    rng, table, truth = rows(11, signal=2)
    given = np.where((truth == 1) & (rng.random(N) < 0.4), 2, flipped(rng, truth, 0.02))
    (pattern,) = fit(table, truth, {"label": named(given)}).patterns().itertuples()
    assert pattern.description == "'bee' is labelled 'cat'"
    assert pattern.rate_inside == pytest.approx(0.4, abs=0.07)
    assert len(fit(table, truth, {"label": named(flipped(rng, truth, 0.3))}).patterns()) == 0


def test_fit_finds_a_segment_and_audits_new_rows(tmp_path):
    table, truth, given, _ = faulty(12, "d", n=2 * N)
    X, y = table[list("abcd")].to_numpy(), np.where(np.arange(2 * N) < VERIFIED, truth, given)
    model = sprl.fit(X[:N], y[:N], range(VERIFIED), original_y=given[:N])
    assert model.patterns()["column"].tolist() == ["column 3"]
    assert model.sources()["accuracy"][0] == pytest.approx(np.mean(given == truth), abs=0.03)
    found, wrong = model.audit(X[N:], given[N:]), (given != truth)[N:]
    assert wrong[found["row"]].mean() > 0.8
    assert wrong[found["row"]].sum() > 0.75 * wrong.sum()
    model.save(tmp_path / "model")
    again = sprl.load(tmp_path / "model").audit(sparse.csr_array(X[N:]), given[N:])
    assert np.array_equal(again["row"], found["row"])


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"class_weight": {"ant": 9}}], ids=str)
def test_audit_judges_new_rows_as_the_fit_judged_its_own(options):
    table, truth, answers = crowd(13, n=2 * N)
    whole = filled(table, truth, answers)
    model = sprl.fit_table(
        whole[:N], list(answers), verified="checked", learner="linear", **options
    )
    found = model.audit(whole[N:].drop(columns="checked"))
    assert found.index.tolist() == (N + found["row"]).tolist()
    really_wrong = np.mean(found["given"] != CLASSES[truth[found.index]])
    assert found["probability"].mean() == pytest.approx(really_wrong, abs=0.06)
    assert len(found) == pytest.approx(len(model.issues()), rel=0.15)
    assert len(model.audit(whole[N:].drop(columns=list(answers)[1:]), n=7)) == 7
    assert len(model.audit(whole[:0])) == 0


def test_every_method_survives_saving_and_pickling(tmp_path):
    table, truth, given, _ = faulty(14, "region")
    rng = np.random.default_rng(0)
    answers = {"llm": named(given), "bob": named(flipped(rng, given, 0.1), rng.random(N) < 0.3)}
    table["sure"] = rng.random(N)
    model, new = fit(table, truth, answers, confidence="sure"), filled(table, truth, answers)
    model.save(tmp_path / "model")
    assert "segment" in model.patterns()["kind"].tolist()
    for twin in sprl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(twin.labels(), model.labels())
        for method in (lambda m: m.sources(), lambda m: m.patterns(), lambda m: m.audit(new)):
            pd.testing.assert_frame_equal(method(twin), method(model))


def test_columns_may_differ_in_library_dtype_and_spelling():
    table, truth, answers = crowd(15)
    whole, names = filled(table, truth, answers), list(answers)
    expected = sprl.fit_table(whole, names, verified="checked", learner="linear").labels()
    mixed = whole.astype({names[0]: "category", names[1]: "string"})
    mixed[names[4]] = mixed[names[4]].str.upper()
    codes = {name: whole[name].map({"ant": 0, "bee": 1, "cat": 2}) for name in [*names, "checked"]}
    numbered = whole.assign(**codes).astype({names[0]: "Int8", names[1]: "Sparse[float]"})
    for form in mixed, pl.from_pandas(whole), numbered:
        model = sprl.fit_table(form, names, verified="checked", learner="linear")
        found = model.labels()
        assert np.array_equal(CLASSES[found] if form is numbered else found, expected)
        assert type(model.sources()) is type(model.patterns()) is type(form)


def test_a_source_that_never_answered_has_no_accuracy():
    table, truth, answers = crowd(16)
    sources = fit(table, truth, answers | {"idle": None}).sources()
    assert sources["answers"].iloc[-1] == 0
    assert sources["accuracy"].isna().tolist() == [False] * 5 + [True]


def test_a_large_fit_and_a_dask_fit_use_the_sources():
    dd = pytest.importorskip("dask.dataframe")
    table, truth, answers = crowd(17, n=70_000)
    assert error(fit(table, truth, answers), truth) < 0.11
    table, truth, given, _ = faulty(17, "region")
    answers = {"llm": named(given), "bob": named(given, np.arange(N) % 3 == 0)}
    local, frame = fit(table, truth, answers), dd.from_pandas(filled(table, truth, answers), 3)
    model = sprl.fit_table(frame, list(answers), verified="checked")
    assert np.mean(model.labels() != local.labels()) < 0.005
    assert model.patterns()["description"].tolist() == ["region is 'East'"]
    assert np.allclose(model.sources()["accuracy"], local.sources()["accuracy"], atol=0.005)


def test_bad_input_names_its_cause():
    table, truth, answers = crowd(18)
    model, whole = fit(table, truth, answers), filled(table, truth, answers)
    codes = {k: pd.Series(v).map({"ant": 0, "bee": 1, "cat": 2}) for k, v in answers.items()}
    abstaining = table.assign(**codes).fillna(-1).assign(ok=pd.Series(truth[:VERIFIED]))
    calls = {
        "-1 means that a row has no label": lambda: sprl.fit_table(
            abstaining, list(codes), verified="ok"
        ),
        "holds 'North'|holds '(South|East|West)'": lambda: fit(
            table, truth, answers, confidence="region"
        ),
        "labeller's confidence": lambda: fit(table, truth, answers, confidence="worker 0"),
        "these are classes": lambda: model.issues(tolerance=1),
        "no column 'worker 0'": lambda: model.audit(table),
        "label 'dog'": lambda: model.audit(whole.assign(**{"worker 1": "dog"})),
    }
    for words, call in calls.items():
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError, match="leave y out"):
        model.audit(whole, truth)


def test_too_many_sources_for_the_classes_are_refused():
    labels = np.arange(2000) % 1000
    table = pd.DataFrame({"x": np.sin(labels), **{f"s{k}": labels for k in range(21)}})
    with pytest.raises(ValueError, match="21 label columns and 1,000 classes"):
        sprl.fit_table(table, list(table)[1:], task="classification")
