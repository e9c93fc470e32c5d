"""A small multinomial model, fitted by Newton's method, that adjusts the logits of true classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sprl._base.types import Array, Floats

IMPOSSIBLE = -1e3  # A log-likelihood that rules a class out, and stays finite in sums.
MOST_STEPS = 30
SETTLED = 1e-3  # A step that gains less log-likelihood than this ends the search.


def log_softmax(logits: Floats) -> Floats:
    """Log-probabilities, from one logit a class or from the log-odds of the second of two."""
    if logits.shape[1] == 1:
        logits = np.column_stack([np.zeros(len(logits)), logits])
    return logits - log_sum_exp(logits)[:, None]


def log_sum_exp(logs: Floats) -> Floats:
    """Along the last axis, which is moved first because reducing over a short one is slow."""
    lines = np.array(np.moveaxis(logs, -1, 0), order="C")
    top = lines.max(axis=0)
    lines -= top
    return top + np.log(np.exp(lines, out=lines).sum(axis=0))


def certainty(y: Array, n_classes: int) -> Floats:
    """The log-likelihoods of rows whose true class is known."""
    return np.where(y[:, None] == np.arange(n_classes), 0.0, IMPOSSIBLE)


@dataclass(frozen=True)
class Adjustment:
    """The true class has the logits `start` + `terms` @ coefficients + one bias a class.

    The parameters are the coefficients and then the biases, and have a normal prior about zero.
    """

    start: Floats  # rows by classes
    terms: Floats  # rows by classes by terms
    log_likelihoods: Floats  # of what is known of each row, under each true class
    weights: Floats
    deviations: Floats  # of the prior

    def _log_chances(self, parameters: Floats) -> Floats:
        n_terms = self.terms.shape[2]
        return log_softmax(self.start + self.terms @ parameters[:n_terms] + parameters[n_terms:])

    def log_posterior(self, parameters: Floats) -> float:
        fit = self.weights @ log_sum_exp(self._log_chances(parameters) + self.log_likelihoods)
        return float(fit - np.sum((parameters / self.deviations) ** 2) / 2)

    def _moments(self, chances: Floats) -> tuple[Floats, Floats]:
        """The mean and the covariance of the parameters' multipliers, summed over the rows."""
        weighted = chances * self.weights[:, None]
        terms = self.terms * weighted[:, :, None]
        means = np.hstack([np.einsum("ik,ikt->it", chances, self.terms), chances])
        cross = terms.sum(axis=0)
        own = np.tensordot(terms, self.terms, ([0, 1], [0, 1]))
        squares = np.block([[own, cross.T], [cross, np.diag(weighted.sum(axis=0))]])
        return self.weights @ means, squares - means.T @ (means * self.weights[:, None])

    def maximise(self) -> tuple[Floats, float]:
        """The most probable parameters, and the log Bayes factor against leaving them at zero."""
        parameters, deviations = np.zeros(len(self.deviations)), self.deviations
        unchanged = best = self.log_posterior(parameters)
        for _ in range(MOST_STEPS):
            logs = self._log_chances(parameters)
            expected, information = self._moments(np.exp(logs))
            found, lost = self._moments(np.exp(log_softmax(logs + self.log_likelihoods)))
            # In units of the prior's deviations. The loss is not convex where labels are unsure.
            slope = (found - expected) * deviations - parameters / deviations
            values, vectors = np.linalg.eigh(
                (information - lost) * np.outer(deviations, deviations)
            )
            curvatures = 1 + np.abs(values)
            step = deviations * (vectors @ (slope @ vectors / curvatures))
            for _ in range(MOST_STEPS):
                if (gain := self.log_posterior(parameters + step) - best) > 0:
                    parameters, best = parameters + step, best + gain
                    break
                step /= 2
            if not gain > SETTLED:
                break
        return parameters, best - unchanged - float(np.log(curvatures).sum()) / 2
