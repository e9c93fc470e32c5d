"""Each method's defining step, on an example small enough to work by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

pytest.importorskip("torch")

import torch
from torch import nn

from sprl._data.frames import Origin
from sprl._data.targets import read_targets
from sprl.torch import methods
from sprl.torch._copies import move_towards, sibling
from sprl.torch._inputs import Inputs
from sprl.torch._mixup import mixed
from sprl.torch._refit import best_share, posterior_labels
from sprl.torch._survey import survey
from sprl.torch._training import Run
from sprl.torch.methods._cdr import keep_critical
from sprl.torch.methods._dividemix import chance_of_low_loss, refined
from sprl.torch.methods._reweight import agreements, row_weights
from sprl.torch.methods._rocl import curriculum

LABELS = np.array([1, 1, 1, 1, 0])  # row 0 is clean


def table(chances):
    """A network that gives row i's label the chance chances[i], from the one-hot input i."""
    network = nn.Linear(len(chances), 1, bias=False)
    network.weight.data[0] = torch.tensor(chances).logit() * torch.tensor(2 * LABELS - 1)
    return network


def make_run(networks, X, y, clean):
    targets = read_targets(y, clean, len(X), Origin(), "classification")
    inputs, rng = Inputs(X, networks[0]), np.random.default_rng(0)
    return Run(networks, adam, None, inputs, targets, 10, 64, None, rng, lambda: None)


def adam(network):
    return torch.optim.Adam(network.parameters(), 0.3)


def started(method, *chances):
    """The method after its warm-up, and a batch of all the rows."""
    run = make_run([table(each) for each in chances], np.eye(5), LABELS, [0])
    method.start(run, survey(run))
    run.losses += [0.0] * run.warm_up
    return method, run.batch(np.arange(5))


def mean_loss(*chances):
    return pytest.approx(-np.log(chances).mean(), rel=1e-5)


def test_plain_averages_every_row():
    method, batch = started(methods.Plain(), [0.1, 0.9, 0.2, 0.8, 0.3])
    assert method.loss(batch).item() == mean_loss(0.1, 0.9, 0.2, 0.8, 0.3)


def test_small_loss_drops_the_worst_noisy_rows_but_never_a_clean_one():
    method, batch = started(methods.SmallLoss(noise_rate=0.5), [0.1, 0.9, 0.2, 0.8, 0.3])
    assert method.loss(batch).item() == mean_loss(0.1, 0.9, 0.8)


def test_coteaching_trains_each_network_on_the_others_choice():
    first, second = [0.1, 0.9, 0.2, 0.8, 0.3], [0.1, 0.4, 0.7, 0.35, 0.6]
    method, batch = started(methods.CoTeaching(noise_rate=0.5), first, second)
    assert method.loss(batch).item() / 2 == mean_loss(0.1, 0.2, 0.3, 0.1, 0.4, 0.35)


def test_reweight_weighs_by_agreement_with_the_clean_gradient():
    w = nn.Parameter(torch.ones(2))
    slopes = torch.tensor([[-5.0, 0], [1, 0], [-1, 0], [1, 1], [2, -1]])
    agreement = agreements(slopes @ w, w @ torch.tensor([1.0, 2]), [w])
    assert_allclose(agreement, [-5, 1, -1, 3, 0])
    clean = torch.arange(5) == 0
    assert_allclose(row_weights(agreement, clean), [1, 1, 0, 3, 0])
    assert_allclose(row_weights(-torch.ones(5), clean), [1, 0, 0, 0, 0])


def test_rocl_moves_from_low_loss_to_steady_output():
    loss, drift = torch.tensor([0, math.log(3)]), torch.tensor([math.log(3), 0])
    log_chance, belief = curriculum(loss, drift, supervised=0.9, focus=1)
    assert_allclose(log_chance.exp(), [0.7, 0.3], rtol=1e-5)  # p = (3/4, 1/4), q = (1/4, 3/4)
    assert_allclose(belief, [0.675 / 0.7, 0.225 / 0.3], rtol=1e-5)
    log_chance, belief = curriculum(loss, drift, supervised=0.1, focus=1)
    assert_allclose(log_chance.exp(), [0.3, 0.7], rtol=1e-5)
    assert_allclose(belief, [0.075 / 0.3, 0.025 / 0.7], rtol=1e-5)


def test_rocl_relabels_a_noisy_row_but_not_a_clean_one():
    method, _ = started(methods.RoCL(noise_rate=0.0), [0.01, 0.9, 0.01, 0.9, 0.9])
    assert method.rows(method.run.warm_up).all()
    assert_array_equal(method.labels.argmax(1), [1, 1, 0, 1, 0])
    assert_array_equal(method.labels[0], [0, 1])


def test_dividemix_fits_the_mixture_that_scikit_learn_does():
    rng = np.random.default_rng(0)
    losses = np.concatenate([rng.normal(0.5, 0.3, 300), rng.normal(2.5, 0.6, 200)])
    scaled = ((losses - losses.min()) / np.ptp(losses))[:, None]
    mixture = GaussianMixture(2, reg_covar=5e-4, tol=1e-8, random_state=0).fit(scaled)
    expected = mixture.predict_proba(scaled)[:, mixture.means_.argmin()]
    assert_allclose(chance_of_low_loss(torch.tensor(losses), 0.35), expected, atol=0.02)
    assert (chance_of_low_loss(torch.ones(9), 0.0) > 0.5).all()


def test_dividemix_refines_kept_labels_and_guesses_the_rest():
    given, own, other = (torch.tensor([p] * 3) for p in ([1.0, 0], [0.2, 0.8], [0.6, 0.4]))
    labels = refined(given, torch.tensor([1, 0.75, 0.25]), own, other, temperature=0.5)
    # Before squaring: (1, 0), (0.8, 0.2) and (0.4, 0.6).
    assert_allclose(labels, [[1, 0], [16 / 17, 1 / 17], [4 / 13, 9 / 13]], rtol=1e-5)


def test_dividemix_divides_each_networks_rows_by_the_others_losses():
    first, second = [0.1, 0.9, 0.9, 0.1, 0.1], [0.1, 0.1, 0.1, 0.9, 0.9]
    method, _ = started(methods.DivideMix(noise_rate=0.5), first, second)
    method.rows(method.run.warm_up)
    assert_allclose(torch.stack(method.chances), [[1, 0, 0, 1, 1], [1, 1, 1, 0, 0]], atol=1e-5)


def elr_by_hand(p, source):
    """For strength 2 and momentum 1/2, at the first step: t is half of `source`."""
    p, source = np.array(p), np.array(source)
    agreement = (p * source + (1 - p) * (1 - source)) / 2
    agreement[0] = p[0]  # the clean row's t is its label
    return np.mean(2 * np.log(1 - agreement) - np.log(p))


def test_elr_rewards_agreement_with_earlier_predictions():
    p = [0.1, 0.9, 0.2, 0.8, 0.3]
    method, batch = started(methods.ELR(strength=2, momentum=0.5), p)
    assert method.loss(batch).item() == pytest.approx(elr_by_hand(p, p), abs=1e-3)


def test_elr_plus_takes_each_networks_targets_from_the_other():
    p, q = [0.1, 0.9, 0.2, 0.8, 0.3], [0.1, 0.4, 0.7, 0.35, 0.6]
    method, batch = started(methods.ELRPlus(strength=2, momentum=0.5, mixup=0), p, q)
    expected = elr_by_hand(p, q) + elr_by_hand(q, p)
    assert method.loss(batch).item() == pytest.approx(expected, abs=1e-3)


def test_cdr_lets_only_critical_weights_follow_the_gradient():
    w, bias = nn.Parameter(torch.tensor([[1.0, -2], [4, -0.1]])), nn.Parameter(torch.ones(1))
    w.grad, bias.grad = torch.tensor([[3.0, 1], [1, 10]]), torch.ones(1)  # |g w| = 3, 2, 4, 1
    keep_critical([w, bias], rate=0.5, decay=0.01)
    assert_allclose(w.grad, [[1.51, -0.01], [0.51, -0.01]], rtol=1e-5)
    assert bias.grad == 1


def test_cdr_places_its_cut_from_a_sample_of_a_large_network():
    torch.manual_seed(0)
    w = nn.Parameter(torch.randn(300, 300))
    w.grad = torch.randn(300, 300)
    keep_critical([w], rate=0.3, decay=0)
    assert (w.grad == 0).float().mean() == pytest.approx(0.3, abs=0.02)


def test_a_refit_weighs_as_much_as_it_predicts_whatever_its_confidence():
    labels = torch.tensor([0, 1, 0, 1])
    right = torch.eye(2)[labels]
    assert best_share(right, 1 - right, labels) == 0
    assert best_share(1 - right, right, labels) == 1
    first_half = torch.tensor([[1.0], [1], [0], [0]])
    assert best_share(right * first_half, right * (1 - first_half), labels) == 0.5


def test_posterior_labels_weigh_a_prediction_by_the_confusion_of_the_noisy_rows():
    p = torch.tensor([[0.9, 0.1], [1, 0], [0.5, 0.5], [0, 1]])
    labels = posterior_labels(p, torch.tensor([1, 0, 0, 1]), torch.arange(4) == 0)
    # The counts are (2, 0.5) and (1, 1.5), so label 0 has the chances 0.8 and 0.4.
    assert_allclose(labels, [[0, 1], [1, 0], [2 / 3, 1 / 3], [0, 1]], rtol=1e-6)


def test_mixup_blends_inputs_and_labels_alike():
    torch.manual_seed(0)
    x = torch.arange(16.0).reshape(8, 2)
    blend, labels = mixed(np.random.default_rng(0), 4, x, torch.eye(8))
    assert_allclose(blend, labels @ x, rtol=1e-5)
    assert 0.5 <= labels.diagonal().min() < 1


def test_a_sibling_differs_in_its_last_layer_and_an_average_lies_between():
    network = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2), nn.Identity())
    twin = sibling(network, torch.ones(2, 3))
    assert torch.equal(twin[0].weight, network[0].weight)
    gap = (twin[1].weight - network[1].weight).detach()
    assert gap.all()
    move_towards(twin, network, 0.25)
    assert_allclose((twin[1].weight - network[1].weight).detach(), 0.75 * gap, atol=1e-6)


def test_the_survey_scores_no_row_with_a_network_that_saw_it():
    network = nn.Linear(40, 1, bias=False)  # one weight a row, which only that row can move
    network.weight.data[0] = start = torch.linspace(-1, 1, 40)
    evidence = survey(make_run([network], np.eye(40), np.arange(40) % 2, range(8)))
    assert_allclose(evidence.scores[:, 0], start, atol=1e-6)
