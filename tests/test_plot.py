import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import sprl
from sprl.datasets import make_classification, make_regression

DATA = make_classification(40, 400, 4)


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
