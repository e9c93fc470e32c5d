"""Seeded random ugly tables. Every call ends in a sound result, or in one of sprl's own errors."""

import io
import os
import re
import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import sprl

CASES = int(os.environ.get("SPRL_HOSTILE_CASES", 1200)) // 10
MARKUP = "<script>x</script>"
OPTIONS = {
    "learner": ["linear", "trees"],
    "groups": ["team"],
    "sample_weight": ["weight"],
    "confidence": ["sure"],
    "reviewed": ["second look"],
    "n_threads": [3],
    "seed": [7],
}
RARE_OPTIONS = {"preset": ["paper"], "max_iter": [1], "lambda_max": [np.inf], "refit": [False]}
# What may be refused in these tables. Each names a cause in the input, and none a failed result.
FIT_REFUSALS = (
    "has one class|holds no label|No column can serve as a feature|is a copy of the label|"
    "at least 3 different ids|zero on every row|is an option of the linear model|"
    "seems to hold marks"
)
ESTIMATE_REFUSALS = "needs at least 20 verified rows|plainly no random sample|no held-out predict"


def draw_feature(rng, signal):
    n, kind = len(signal), rng.integers(12)
    level = np.digitize(signal, [-0.5, 0.5])
    days = pd.Timestamp("2020-02-28") + pd.to_timedelta((signal * 400).round(), "D")
    values = [
        signal * 10.0 ** rng.choice([-30, 0, 0, 30]),
        np.where(rng.random(n) < 0.1, rng.choice([np.inf, -np.inf, 1e300, -9999]), signal),
        np.exp(10 * signal),
        signal > rng.choice([0, 2.5]),
        [f"${value:,.2f}" for value in 2000 * signal],
        np.array(["Oslo", " oslo", MARKUP, "", "N/A", "東京"])[level * 2 + rng.integers(2, size=n)],
        pd.Categorical(level, categories=[2, 1, 0, 99]),
        days.tz_localize("UTC") if rng.random() < 0.5 else days.strftime("%Y-%m-%d"),
        [f"{['bad', 'so', 'fine'][k]} it was, w{rng.integers(40)} ! {MARKUP}" for k in level],
        [[value, 0.0, 1e6 * value] for value in signal],
        [f"id{number}" for number in range(n)],
        np.full(n, 3),
    ][kind]
    return pd.Series(values).where(rng.random(n) >= rng.choice([0, 0, 0, 0.2, 0.9, 1]))


def draw_truth(rng, signal, task):
    """The true labels, and a function that makes wrong ones."""
    n = len(signal)
    if task == "classification":
        names = [[False, True], ["no", MARKUP, "é"], [0, 1, 2, 3, 4, 5, 6]][rng.integers(3)]
        edges = np.sort(rng.normal(size=len(names) - 1))
        truth = np.array(names)[np.digitize(signal, edges)]
        return truth, lambda: [rng.choice(names, n), np.full(n, names[0])][rng.integers(2)]
    truth = [signal, np.exp(3 * signal), np.maximum(signal - 1, 0), signal.round()][rng.integers(4)]
    truth = truth * 10.0 ** rng.choice([0, 0, -40, 40]) + rng.choice([0, 0, 0, 1e9])
    wrong = [0 * truth, 1000 * truth, truth + 1e30, truth[::-1], truth * rng.normal(1, 0.1, n)]
    return truth, lambda: wrong[rng.integers(len(wrong))]


def draw(rng):
    n = rng.choice([1, 2, 3, 8, 30, 30, 90, 90, 250, 250])
    signal, task = rng.normal(size=n), str(rng.choice(["classification", "regression"]))
    names = ["row", MARKUP, "größe", "a b"][: rng.integers(1, 5)]
    table = pd.DataFrame({k: draw_feature(rng, signal + rng.normal(0, 0.3, n)) for k in names})

    def some(values, shares):
        return pd.Series(values).convert_dtypes().where(rng.random(n) < rng.choice(shares))

    truth, mistakes = draw_truth(rng, signal, task)
    labels = [f"vote {number}" for number in range(rng.choice([1, 1, 2, 4]))]
    for name in labels:
        wrong = rng.random(n) < rng.choice([0, 0.2, 0.2, 0.9]) * (signal > rng.choice([-9, 0]))
        table[name] = some(np.where(wrong, mistakes(), truth), [1, 1, 0.7, 0.05])
    table["checked"] = some(truth, [0, 0.05, 0.4, 0.4, 1])
    table["second look"] = some(truth, [0, 0.2, 1])
    table["team"] = rng.integers(rng.choice([2, 5, 50]), size=n)
    table["weight"] = rng.integers(0, 3, n) * 10.0 ** rng.choice([-9, 0, 9])
    table["sure"] = some(rng.random(n).round(rng.choice([0, 3])), [0, 0.5, 1])
    if rng.random() < 0.2:
        table = table.iloc[rng.integers(n, size=n) // 2]  # copies of rows, and of index labels

    chosen = {k: v[rng.integers(len(v))] for k, v in OPTIONS.items() if rng.random() < 0.25}
    chosen |= {k: v[0] for k, v in RARE_OPTIONS.items() if rng.random() < 0.04}
    if rng.random() < 0.15:
        chosen |= {"class_weight": "balanced"} if task == "classification" else {"tolerance": 0.5}
    return table, labels, {"task": task, "features": names, "n_threads": 1, **chosen}


@contextmanager
def refusing(refusals):
    try:
        yield
    except ValueError as error:
        if not re.search(refusals, str(error)):
            raise


def as_arrow(rows):
    return pa.Table.from_pandas(rows, preserve_index=False)


def frame(result):
    return result if isinstance(result, pd.DataFrame) else result.to_pandas()


def assert_labels(model, values):
    if model.classes is None:
        assert np.isfinite(values).all()
    else:
        assert set(values.tolist()) <= set(model.classes.tolist())


def assert_shares(values):
    assert np.all((values >= 0) & (values <= 1))


def assert_issues(model, result, n_rows):
    issues = frame(result)
    assert issues["row"].is_unique
    assert issues["row"].between(0, n_rows - 1).all()
    assert issues["probability"].is_monotonic_decreasing
    assert_shares(issues["probability"])
    assert_labels(model, issues["given"])
    assert_labels(model, issues["suggested"])


def assert_estimates(model, by, table):
    first = "mean" if model.classes is None else "share"
    for quantity in (first, "noise_rate", "accuracy", "error"):
        with refusing(ESTIMATE_REFUSALS):
            found = frame(model.estimate(quantity, by=by, table=table))
            assert np.isfinite(found["estimate"]).all()
            assert found["estimate"].between(found["low"], found["high"]).all()
            if model.classes is not None or quantity in ("noise_rate", "accuracy"):
                assert_shares(found[["low", "high"]])


def assert_findings(model, labels):
    sources, patterns = frame(model.sources()), frame(model.patterns())
    assert sources["source"].tolist() == labels
    assert_shares(sources["coverage"])
    answered = sources[sources["answers"] > 0]
    if model.classes is None:
        assert np.isfinite(answered[["bias", "spread"]]).all(axis=None)
    else:
        assert_shares(answered["accuracy"])
    assert_shares(patterns[["rate_inside", "rate_outside"]])


@pytest.mark.filterwarnings("ignore::sprl.SPRLWarning")
@pytest.mark.parametrize("seed", range(CASES))
def test_any_small_table(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    rows, labels, options = draw(rng)
    if seed % 4 == 0:  # the route of a large fit
        monkeypatch.setattr("sprl._method.pilot.pilot_size", lambda n_rows, *_: n_rows // 3 + 8)
    convert = [pd.DataFrame.copy, as_arrow, lambda rows: pl.from_arrow(as_arrow(rows))][seed % 3]
    table, model = convert(rows), None
    with refusing(FIT_REFUSALS):
        model = sprl.fit_table(table, labels, verified="checked", **options)
    if model is None:
        return

    n_rows, checked = len(rows), rows["checked"].notna().to_numpy()
    predictions, best = model.predict(table), model.labels()
    assert len(predictions) == len(best) == n_rows
    assert np.isfinite(model.decision_function(table)).all()
    assert_labels(model, best)
    if model.classes is not None:
        assert best[checked].tolist() == rows["checked"][checked].tolist()
    assert_shares(np.append(model.issue_probability, model.noise_rate))
    assert_issues(model, model.issues(5, columns=True), n_rows)
    assert_estimates(model, [None, "team"][seed % 2], table)
    assert_findings(model, labels)
    assert not re.search(r"\bnan\b", repr(model))

    # New rows have gaps where the old ones had none, and there may be none at all.
    new = rows.sample(min(n_rows, rng.choice([0, 1, 20])), random_state=seed)
    for name in options["features"]:
        new[name] = new[name].where(rng.random(len(new)) < 0.6)
    assert np.isfinite(model.decision_function(convert(new))).all()

    model.report(tmp_path / "report.html", columns=True, by=["team", None][seed % 2])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert MARKUP not in page
    assert not re.search(r"\bnan\b", page)

    model.save(tmp_path / "model")
    loaded = sprl.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict(table), predictions)
    assert_array_equal(loaded.labels(), best)
    for call in (sprl.Model.issues, sprl.Model.sources, sprl.Model.patterns):
        pd.testing.assert_frame_equal(frame(call(loaded)), frame(call(model)))
    # A label that only checked rows had, all of them wrongly, is no class.
    given = {label for name in labels for label in new[name].dropna()}
    if model.classes is None or given <= set(model.classes.tolist()):
        audit = model.audit(convert(new), n=5)
        assert_issues(model, audit, len(new))
        pd.testing.assert_frame_equal(frame(loaded.audit(convert(new), n=5)), frame(audit))
    else:
        with pytest.raises(ValueError, match=r"'vote 0' has the label .* none of the classes"):
            model.audit(convert(new))
    if isinstance(table, pd.DataFrame):
        pd.testing.assert_frame_equal(table, rows)


def test_a_rejected_verified_label_is_no_part_of_the_noise_rate():
    x = np.random.default_rng(0).normal(size=(60, 2))
    table = pd.DataFrame({"x": x[:, 0], "label": x @ [1, 0.1]})
    table["checked"] = table["label"].mask(table.index == 7, 1e6).mask(table.index == 0)
    with pytest.warns(sprl.SPRLWarning, match="row 7 grossly"):
        model = sprl.fit_table(table, "label", verified="checked")
    assert model.issues()["row"].tolist() == [7]
    assert model.noise_rate == model.issue_probability[0] < 0.5


@pytest.mark.parametrize("names", [[1, 2, 9], ["cat", "dog", "dgo"]])
def test_audit_names_the_column_of_a_label_that_verification_removed(names):
    table = pd.DataFrame({"x": np.arange(30.0), "label": np.repeat(names, [15, 14, 1])})
    table["checked"] = table["label"].replace(names[2], names[1]).where(table.index % 3 == 2)
    model = sprl.fit_table(table, "label", verified="checked", task="classification")
    with pytest.raises(ValueError, match=f"Column 'label' has the label {names[2]!r}"):
        model.audit(table)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A file with an encoder, trees, several sources and their noise model."""
    rng, n = np.random.default_rng(0), 240
    table = pd.DataFrame({"x": rng.normal(size=n), "city": rng.choice(["Oslo", "Lima"], n)})
    truth = (table["x"] > 0) ^ (table["city"] == "Oslo")
    table = table.assign(**{name: truth ^ (rng.random(n) < 0.2) for name in ("ann", "bob")})
    table["checked"] = truth.astype("boolean").where(table.index < 40)
    model = sprl.fit_table(table, ["ann", "bob"], verified="checked", learner="trees", n_threads=1)
    model.save(path := tmp_path_factory.mktemp("saved") / "model")
    return path.read_bytes(), table, answers(model, table)


def answers(model, table):
    tables = model.issues(), model.sources(), model.estimate("share"), model.audit(table)
    return model.predict_proba(table).tolist(), repr(model), [each.to_csv() for each in tables]


def test_damaged_bytes_are_refused_or_harmless(saved, tmp_path):
    (whole, table, expected), path = saved, tmp_path / "model"
    rng, n_refused = np.random.default_rng(0), 0
    for start in rng.integers(len(whole), size=CASES):
        end = start + rng.choice([1, 1, 64, len(whole)])
        filling = [b"", rng.bytes(1), bytes(len(whole[start:end]))][rng.integers(3)]
        path.write_bytes(whole[:start] + filling + whole[end:])
        model = None
        with refusing("is not a complete sprl model"):
            model = sprl.load(path)
        n_refused += model is None
        assert model is None or answers(model, table) == expected
    assert n_refused > CASES / 2


def test_a_file_that_lacks_any_member_is_refused_as_it_loads(saved, tmp_path):
    with zipfile.ZipFile(io.BytesIO(saved[0])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for lost in members:
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            for name in members.keys() - {lost}:
                archive.writestr(name, members[name])
        with pytest.raises(ValueError, match="is not a complete sprl model"):
            sprl.load(tmp_path / "model")
