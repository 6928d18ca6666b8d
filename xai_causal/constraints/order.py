"""Infer inequalities between numeric or date features.

Correlated columns with different means seldom cross, as with a distance and its fare. The null
model is therefore a Gaussian copula with the marginals and the correlation of the two columns. An
inequality is a constraint only if that model predicts many more violations than the data has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from xai_causal.constraints.kinds import EncodedColumns, OrderConstraint
from xai_causal.data.schema import Schema

MAX_VIOLATION_RATE = 0.001  # This fraction of rows may be data entry errors.
MIN_EXPECTED_VIOLATIONS = 10  # Under the null model, for each observed violation.
MIN_BOUNDARY_ROWS = 20  # A minimum difference that fewer rows attain is a tail, not a bound.
MIN_BOUNDARY_FRACTION = 0.01
MIN_BOUNDARY_VALUES = 5  # With fewer distinct ones, the boundary is one column's own minimum.
_SCREENING_ROWS = 200
_MAX_SCREENING_VIOLATIONS = 2
_QUANTILE_COUNT = 1000
_MAX_CORRELATION = 0.9999
_PROBABILITIES = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(value) for value in _PROBABILITIES])


@dataclass(frozen=True, eq=False)
class _Marginal:
    quantiles: np.ndarray  # at `_PROBABILITIES`
    normal_scores: np.ndarray  # (rows,), the mean latent value of each row's ties; 0 if missing


def find_order_constraints(columns: EncodedColumns, schema: Schema) -> Iterator[OrderConstraint]:
    """Yield the inequalities that hold on nearly all rows and that correlation does not explain."""
    names = [
        name
        for name, values in columns.items()
        if schema[name].is_ordered and np.isfinite(values).sum() >= MIN_EXPECTED_VIOLATIONS
    ]
    if not names:
        return
    values = np.array([columns[name] for name in names])  # (features, rows)
    kinds = np.array([schema[name].kind for name in names])
    is_integer = np.array([schema[name].is_integer for name in names])
    screening_values = values[:, :_SCREENING_ROWS].copy()
    # Unless these two overlap, the marginals alone rule out `MIN_EXPECTED_VIOLATIONS`.
    tail_index = MIN_EXPECTED_VIOLATIONS // 2
    low_tails = np.sort(values, axis=1)[:, tail_index]
    high_tails = -np.sort(-values, axis=1)[:, tail_index]

    @cache
    def get_marginal(index: int) -> _Marginal:
        return _fit_marginal(values[index])

    for lower_index, lower in enumerate(values):
        screening_violations = (screening_values[lower_index] > screening_values).sum(axis=1)
        is_candidate = screening_violations <= _MAX_SCREENING_VIOLATIONS
        is_candidate &= kinds == kinds[lower_index]
        may_have_offset = is_integer[lower_index] & is_integer
        is_candidate &= may_have_offset | (high_tails[lower_index] > low_tails)
        upper_indices = np.flatnonzero(is_candidate)
        differences = values[upper_indices] - lower
        row_counts = np.isfinite(differences).sum(axis=1)
        violation_counts = (differences < 0).sum(axis=1)
        offsets = np.zeros(len(upper_indices))
        has_offset = may_have_offset[upper_indices]
        offsets[has_offset] = _find_min_differences(lower, differences[has_offset])

        is_supported = violation_counts <= MAX_VIOLATION_RATE * row_counts
        is_supported &= high_tails[lower_index] + offsets > low_tails[upper_indices]
        is_supported &= (differences > 0).any(axis=1)
        for position in np.flatnonzero(is_supported):
            upper_index = upper_indices[position]
            violation_rate = _compute_null_violation_rate(
                get_marginal(lower_index), get_marginal(upper_index), offsets[position]
            )
            min_violations = MIN_EXPECTED_VIOLATIONS * max(1, violation_counts[position])
            if violation_rate * row_counts[position] >= min_violations:
                pair = (names[lower_index], names[upper_index])
                yield OrderConstraint(pair, int(offsets[position]))


def _find_min_differences(lower: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Return each pair's minimum difference if many rows attain it, and otherwise 0."""
    outlier_count = int(MAX_VIOLATION_RATE * len(lower))
    minima = np.partition(differences, outlier_count, axis=1)[:, outlier_count]
    is_on_boundary = differences == minima[:, None]
    min_row_count = max(MIN_BOUNDARY_ROWS, MIN_BOUNDARY_FRACTION * np.isfinite(lower).sum())
    offsets = np.zeros(len(differences))
    for index in np.flatnonzero(is_on_boundary.sum(axis=1) >= min_row_count):
        if len(np.unique(lower[is_on_boundary[index]])) >= MIN_BOUNDARY_VALUES:
            offsets[index] = minima[index]
    return offsets


def _fit_marginal(values: np.ndarray) -> _Marginal:
    is_present = ~np.isnan(values)
    distinct, value_indices, counts = np.unique(
        values[is_present], return_inverse=True, return_counts=True
    )
    ranks = (np.arange(counts.sum()) + 0.5) / counts.sum()
    latent_values = np.interp(ranks, _PROBABILITIES, _NORMAL_QUANTILES)
    tie_means = np.add.reduceat(latent_values, counts.cumsum() - counts) / counts
    normal_scores = np.zeros(len(values))
    normal_scores[is_present] = tie_means[value_indices]
    quantiles = distinct[np.searchsorted(counts.cumsum(), _PROBABILITIES * counts.sum())]
    return _Marginal(quantiles, normal_scores)


def _compute_null_violation_rate(lower: _Marginal, upper: _Marginal, offset: float) -> float:
    """Return the probability that `lower + offset > upper` under the Gaussian copula."""
    row_count = len(lower.normal_scores)
    # Ties shrink each column's scores, and so their covariance, by the factor of their variance.
    lower_variance = lower.normal_scores @ lower.normal_scores / row_count
    upper_variance = upper.normal_scores @ upper.normal_scores / row_count
    covariance = lower.normal_scores @ upper.normal_scores / row_count
    correlation = covariance / max(lower_variance * upper_variance, 1e-12)
    correlation = min(max(correlation, -_MAX_CORRELATION), _MAX_CORRELATION)

    satisfying_counts = np.searchsorted(lower.quantiles, upper.quantiles - offset, "right")
    thresholds = np.append(_NORMAL_QUANTILES, np.inf)[satisfying_counts]
    z_scores = (correlation * _NORMAL_QUANTILES - thresholds) / np.sqrt(1 - correlation**2)
    return float(np.interp(z_scores, _NORMAL_QUANTILES, _PROBABILITIES, left=0).mean())
