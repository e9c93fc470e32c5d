"""Bayesian ridge on the clean rows alone: the start of a regression, and its last step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Floats

PULLS = 10.0 ** np.arange(-3, 1.1, 0.5)  # in units of a row's mean squared length


class Corrections(NamedTuple):
    """Ways to turn scores f into gain * f + shift + a ridge fit. Each array has one line a way."""

    log_evidence: Floats
    log_prior: Floats
    gain: Floats
    shift: Floats
    duals: Floats  # for `CleanRidge.weights`
    held_out: Floats  # leave-one-out residuals


class CleanRidge:
    def __init__(self, X: Any, weights: Floats, intercept: bool, tiny: float) -> None:
        self.X, self.intercept, self.tiny = X, intercept, tiny
        self.k = k = len(weights)
        self.shares, self.root = weights / weights.sum(), np.sqrt(weights / weights.mean())
        self.mean = X.T @ self.shares * intercept
        # Eigenvalues and vectors of the centred rows' X X', from its smaller side.
        if isinstance(X, np.ndarray):
            centred = (X - self.mean) * self.root[:, None]
            values, vectors = np.linalg.eigh(
                centred.T @ centred if X.shape[1] < k else centred @ centred.T
            )
        else:
            along = X @ self.mean
            kernel = (X @ X.T).toarray() - along - along[:, None] + self.mean @ self.mean
            values, vectors = np.linalg.eigh(kernel * self.root * self.root[:, None])
        kept = values > 1e-13 * values.max(initial=0)
        self.values, self.vectors = values[kept], vectors[:, kept]
        if len(vectors) < k:
            self.vectors = centred @ (self.vectors / np.sqrt(self.values))
        self.pulls = (self.values.sum() / k or 1.0) * PULLS

    def weights(self, duals: Floats) -> Floats:
        """The ridge fit as a linear model."""
        coef = self.X.T @ duals - self.mean * duals.sum()
        return np.append(coef, -self.mean @ coef)[:, None]

    def _rms(self, values: Floats) -> float:
        return max(float(np.sqrt(self.shares @ values**2)), self.tiny)

    def _centre(self, values: Floats) -> float:
        return float(self.shares @ values) * self.intercept

    def _fit(
        self, r: Floats, terms: Floats, widths: Floats, pulls: Floats, temperature: float
    ) -> tuple[Floats, ...]:
        """Fit r = width * terms c + (X - mean) u + noise, for each width and pull.

        The noise has an unknown variance s^2; c ~ N(0, s^2), and u ~ N(0, s^2 / pull). Returns the
        log evidence, width * c, the duals of u and the leave-one-out residuals. The rows count
        for 1 / `temperature` of their number.
        """
        widths, pulls = widths / np.sqrt(temperature), pulls * temperature
        r, terms = r * self.root, terms * self.root[:, None]
        fitted = self.values / (self.values + pulls[:, None])
        both = np.column_stack([r, terms])
        left = both - self.vectors @ (fitted[:, :, None] * (self.vectors.T @ both))
        left_r, left_terms = left[:, :, :1], left[:, :, 1:] * widths[:, None, None]
        terms = terms * widths[:, None, None]
        covariance = np.linalg.inv(np.eye(terms.shape[2]) + terms.transpose(0, 2, 1) @ left_terms)
        c = covariance @ (terms.transpose(0, 2, 1) @ left_r)
        residuals = (left_r - left_terms @ c)[:, :, 0]
        squares = np.maximum(residuals @ r, self.k * self.tiny**2)
        volume = np.log(pulls[:, None] / (self.values + pulls[:, None])).sum(axis=1)
        volume += np.linalg.slogdet(covariance)[1]
        free = (
            1 - fitted @ (self.vectors**2).T - ((left_terms @ covariance) * left_terms).sum(axis=2)
        )
        return (
            (volume - self.k * np.log(squares) / temperature) / 2,
            c[:, :, 0] * widths[:, None],
            residuals * self.root / pulls[:, None],
            residuals / np.maximum(free, 1e-12) / self.root,
        )

    def from_nothing(self, y: Floats, temperature: float = 1) -> Corrections:
        """The clean-only fits, one for each pull."""
        level = np.full((self.k, 1), self.intercept * 1.0)
        # The level is as uncertain as the labels are spread. If it were as sure as the noise is
        # small, a fit through every row would take credit for their mean, which it was given.
        centre, widths = self._centre(y), np.sqrt(1 + 1 / PULLS)
        evidence, c, duals, held_out = self._fit(y - centre, level, widths, self.pulls, temperature)
        priors = np.full(len(PULLS), -np.log(len(PULLS)))
        return Corrections(evidence, priors, 0 * widths, centre + c[:, 0], duals, held_out)

    def alone(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The likeliest clean-only fit, its held-out residuals and its coefficients' precisions."""
        ways = self.from_nothing(y)
        best = ways.log_evidence.argmax()
        weights = self.weights(ways.duals[best])
        weights[-1] += ways.shift[best]
        squares = self.X**2 if isinstance(self.X, np.ndarray) else self.X.power(2)
        sizes = np.maximum(squares.T @ self.shares - self.mean**2, 0) * self.k
        return weights, ways.held_out[best], sizes + self.pulls[best]

    def corrections(self, y: Floats, f: Floats, temperature: float) -> Corrections:
        """Ways to correct held-out scores f: not at all, affinely, or by ridge as well."""
        r, off = y - f, 1e30 * self.pulls[-1]
        ways = [(0.0, off, 1.0), (0.3, off, 0.5), (3.0, off, 0.5)]  # width, pull, prior
        ways += [(1.0, pull, 1 / len(self.pulls)) for pull in self.pulls]
        widths, pulls, priors = np.array(ways).T
        noise, centre = self._rms(r - self._centre(r)), self._centre(f)
        level = max(self._rms(y - self._centre(y)), abs(self._centre(r))) * self.intercept
        terms = np.column_stack([np.full(self.k, level), f - centre]) / noise
        evidence, c, duals, held_out = self._fit(r, terms, widths, pulls, temperature)
        slope = c[:, 1] / noise
        # A useless model's held-out scores are anti-correlated with y, which is nothing to exploit.
        evidence[slope <= -1] = -np.inf
        shift = c[:, 0] * level / noise - slope * centre
        return Corrections(evidence, np.log(priors), 1 + slope, shift, duals, held_out)
