"""Tests of association between regression terms and the outcomes, given covariates.

The statistic is Pillai's trace times the residual degrees of freedom, which is approximately
chi-squared under the null hypothesis, for one outcome or for the indicators of many classes.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.effects.least_squares import solve_normal_equations

RIDGE_PENALTY = 1e-7  # for columns of unit norm; it makes collinear terms contribute nothing
MAX_CACHED_FITS = 64


class TermMoments(NamedTuple):
    """The cross products of the tested terms with themselves, the covariates and the outcomes."""

    gram: np.ndarray
    with_covariates: np.ndarray  # (covariate terms, terms)
    with_outcomes: np.ndarray  # (terms, outputs)


class _CovariateFit(NamedTuple):
    term_indices: np.ndarray
    inverse_gram: np.ndarray
    coefficients: np.ndarray  # (covariate terms, outputs)
    residual_precision: np.ndarray  # (outputs, outputs)


@dataclass(frozen=True, eq=False)
class AssociationTest:
    """Tests any terms given any subset of a fixed set of covariates."""

    covariates: np.ndarray  # (rows, covariate terms), centered and of unit norm
    outcomes: np.ndarray  # (rows, outputs), likewise, and linearly independent
    term_indices: Mapping[Hashable, np.ndarray]  # the columns of each covariate
    covariate_gram: np.ndarray
    outcome_gram: np.ndarray
    cross_products: np.ndarray  # (covariate terms, outputs)
    fits: dict[frozenset[Hashable], _CovariateFit]  # a cache

    def compute_moments(self, terms: np.ndarray) -> TermMoments:
        """Return what `compute_p_value` needs of `terms`, (rows, terms)."""
        terms = normalize_columns(terms)
        return TermMoments(terms.T @ terms, self.covariates.T @ terms, terms.T @ self.outcomes)

    def compute_p_value(
        self, moments: TermMoments, given: Sequence[Hashable], *, has_trend: bool = False
    ) -> float:
        """Test all terms. With `has_trend`, return the smaller of that p and the first term's."""
        from scipy.special import chdtrc  # deferred, because the import is slow

        fit = self._fit_covariates(given)
        with_covariates = moments.with_covariates[fit.term_indices]
        gram = moments.gram - with_covariates.T @ fit.inverse_gram @ with_covariates
        cross = moments.with_outcomes - with_covariates.T @ fit.coefficients
        residual_count = len(self.outcomes) - len(fit.term_indices) - 1
        if not cross.size or residual_count <= len(gram):
            return 1.0
        explained = cross @ fit.residual_precision @ cross.T
        p_values = []
        for width in (len(gram), 1) if has_trend else (len(gram),):
            ratios = solve_normal_equations(
                gram[:width, :width], explained[:width, :width], ridge_penalty=100 * RIDGE_PENALTY
            )
            statistic = max(0.0, residual_count * ratios.trace())
            p_values.append(chdtrc(width * cross.shape[1], statistic))
        return float(min(p_values))

    def remove_covariates(
        self, matrix: np.ndarray, given: Sequence[Hashable]
    ) -> tuple[np.ndarray, int]:
        """Return the residuals of the centered `matrix`, and their degrees of freedom."""
        fit = self._fit_covariates(given)
        slopes = np.zeros((len(self.covariate_gram), matrix.shape[1]))
        slopes[fit.term_indices] = fit.inverse_gram @ (self.covariates.T @ matrix)[fit.term_indices]
        return matrix - self.covariates @ slopes, len(matrix) - len(fit.term_indices) - 1

    def rank_confounders(self, moments: TermMoments, given: Sequence[str]) -> list[str]:
        """Sort `given` by how much of the terms' marginal association each accounts for."""
        fit = self._fit_covariates(given)
        marginal_slopes = solve_normal_equations(
            moments.gram, moments.with_outcomes, ridge_penalty=RIDGE_PENALTY
        )
        # These are the summands of the formula for omitted-variable bias.
        biases = np.zeros(len(self.covariate_gram))
        covariances = moments.with_covariates[fit.term_indices] @ marginal_slopes
        biases[fit.term_indices] = (covariances * fit.coefficients).sum(axis=1)
        return sorted(given, key=lambda name: -biases[self.term_indices[name]].sum())

    def _fit_covariates(self, given: Sequence[Hashable]) -> _CovariateFit:
        key = frozenset(given)
        if key not in self.fits:
            if len(self.fits) >= MAX_CACHED_FITS:
                self.fits.clear()
            indices = np.array([index for name in key for index in self.term_indices[name]], int)
            indices.sort()
            inverse_gram = _invert_gram(self.covariate_gram[np.ix_(indices, indices)])
            coefficients = inverse_gram @ self.cross_products[indices]
            residual_gram = self.outcome_gram - self.cross_products[indices].T @ coefficients
            precision = _invert_gram(residual_gram)
            self.fits[key] = _CovariateFit(indices, inverse_gram, coefficients, precision)
        return self.fits[key]


def build_association_test(
    covariates: Mapping[Hashable, np.ndarray], outcomes: np.ndarray
) -> AssociationTest:
    """Prepare tests from each covariate's terms, (rows, terms), and `outcomes`, (rows, outputs)."""
    varying_outcomes = outcomes[:, np.ptp(outcomes, axis=0) > 0]
    if varying_outcomes.shape[1] > 1:  # class indicators sum to 1, so one is redundant
        varying_outcomes = varying_outcomes[:, 1:]
    responses = normalize_columns(varying_outcomes)
    matrix = normalize_columns(np.hstack([np.empty((len(outcomes), 0)), *covariates.values()]))
    offsets = np.cumsum([0, *(terms.shape[1] for terms in covariates.values())])
    return AssociationTest(
        covariates=matrix,
        outcomes=responses,
        term_indices={
            name: np.arange(offsets[index], offsets[index + 1])
            for index, name in enumerate(covariates)
        },
        covariate_gram=matrix.T @ matrix,
        outcome_gram=responses.T @ responses,
        cross_products=matrix.T @ responses,
        fits={},
    )


def normalize_columns(matrix: np.ndarray) -> np.ndarray:
    """Return the columns centered and scaled to unit norm. A constant column becomes zero."""
    magnitudes = np.abs(matrix).max(axis=0)
    scaled = matrix / np.where(magnitudes > 0, magnitudes, 1)  # this prevents overflow in squares
    centered = scaled - scaled.mean(axis=0)
    norms = np.linalg.norm(centered, axis=0)
    return centered / np.where(norms > 1e-12, norms, np.inf)


def _invert_gram(gram: np.ndarray) -> np.ndarray:
    return solve_normal_equations(gram, np.eye(len(gram)), ridge_penalty=RIDGE_PENALTY)
