import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

import sprl
from sprl.datasets import make_classification, make_regression

DATA = make_classification(40, 400, 4)
OLD = sprl.datasets.corrupt(DATA.y_true, "symmetric", 0.3)


def drawn(plot, model):
    ax = Figure().subplots()
    assert plot(model, ax) is ax
    ax.figure.savefig(io.BytesIO())
    return ax


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}, {"lambda_max": np.inf}])
@pytest.mark.parametrize("data", [DATA, make_regression(40, 400, 4)])
def test_history_and_losses_show_the_run(data, options):
    model = sprl.fit(data.X, data.y, data.clean_idx, **options)
    assert_array_equal(
        drawn(sprl.plot.history, model).lines[0].get_ydata(), model.history.n_selected
    )
    kept, rejected = (p.get_data().values.sum() for p in drawn(sprl.plot.losses, model).patches)
    assert (kept, rejected) == (model.selected.sum() - 40, (~model.selected).sum())


def test_class_names_stay_text():
    model = sprl.fit(DATA.X, np.where(DATA.y > 0, r"$\oops$", "a_b"), DATA.clean_idx)
    ax = drawn(sprl.plot.transition_matrix, model)
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"$\oops$", "a_b"]
    assert_array_equal(ax.images[0].get_array(), model.transition_matrix)


def test_a_model_without_a_matrix_says_so():
    with pytest.raises(ValueError, match="no transition matrix"):
        sprl.plot.transition_matrix(sprl.fit(DATA.X, DATA.y, preset="paper"))


@pytest.mark.parametrize("data", [DATA, make_regression(40, 400, 4)])
def test_the_plots_agree_with_issues(data):
    model = sprl.fit(data.X, data.y, data.clean_idx)
    issues = model.issues()
    assert drawn(sprl.plot.losses, model).patches[1].get_data().values.sum() == len(issues)
    curve, listed = drawn(sprl.plot.reviews, model).lines
    assert listed.get_xdata()[0] == len(issues)
    assert np.interp(len(issues), *curve.get_data()) == pytest.approx(issues["probability"].sum())
    assert curve.get_ydata()[-1] == pytest.approx(400 * model.noise_rate)


def test_the_samples_intervals_are_drawn():
    model = sprl.fit(DATA.X, DATA.y, DATA.clean_idx, original_y=OLD)
    ((_, low, high),) = model.estimate("noise_rate")
    (bar,) = drawn(sprl.plot.reviews, model).containers[0][2][0].get_segments()
    assert_allclose(bar, [[400, 400 * low], [400, 400 * high]])

    old = OLD[DATA.clean_idx][DATA.y_true[DATA.clean_idx] < 0]
    low, high = binomtest(int(np.sum(old > 0)), len(old)).proportion_ci(method="wilson")
    cell = drawn(sprl.plot.transition_matrix, model).texts[1]
    assert cell.get_text() == f"{model.transition_matrix[0, 1]:.2f}\n{low:.2f}-{high:.2f}"


def test_estimates_are_drawn_with_names_that_stay_text():
    model = sprl.fit(DATA.X, DATA.y, DATA.clean_idx, original_y=OLD)
    by = np.where(DATA.X[:, 0] > 0, r"$\oops$", "b")
    ax = drawn(lambda model, ax: sprl.plot.estimate(model, "share", ax, by=by), model)
    found, bars = model.estimate("share", by=by), ax.containers[0][2][0].get_segments()
    assert_allclose(np.array(bars)[:, :, 0].T, [found["low"], found["high"]])
    assert [label.get_text() for label in ax.get_yticklabels()][1:3] == [r"$\oops$, 1", "b, -1"]
