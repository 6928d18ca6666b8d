"""Detects counterfactuals that lie outside the data distribution.

A row is implausible if it has a pair of values that never co-occur in the data, such as "wife" and
"male", or if a numeric value is an outlier given the other numeric values.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xai_causal.counterfactual.domains import FeatureDomain
from xai_causal.counterfactual.lookup import (
    Cells,
    PiecewiseLinearLookup,
    Segments,
    build_discrete_segments,
    select_cells,
)
from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.effects.splines import MAX_LEVELS

# A pair with this expected count under independence is absent by chance once in 3,000 times.
MIN_EXPECTED_PAIR_COUNT = 8
NUMERIC_BIN_COUNT = 5
BIN_COUNT = MAX_LEVELS + 1  # the last bin holds missing and rare values, which never conflict
MAX_DISTANCE_QUANTILE = 0.995  # of the training rows' conditional residuals
RIDGE_PENALTY = 0.01  # keeps the correlation matrix invertible when a formula relates columns


@dataclass(frozen=True, eq=False)
class PlausibilityChecker:
    """A z-score is `(value / magnitude - mean) * inverse_std`, or 0 for a discrete feature."""

    bin_lookup: PiecewiseLinearLookup
    binned_data: np.ndarray  # (training rows, features)
    magnitudes: np.ndarray  # (features,), which prevent overflow
    means: np.ndarray
    inverse_stds: np.ndarray
    precision_matrix: np.ndarray  # (features, features)
    max_residuals: np.ndarray  # (features,)
    # Bit `c` of `[f, b, g]` is set if bin `b` of feature `f` conflicts with bin `c` of feature `g`.
    _conflict_bits: np.ndarray
    _has_conflict_bits: np.ndarray  # (features,), as they are computed on first use

    def bind_rows(self, cells: Cells) -> RowPlausibility:
        """Return the checker for counterfactuals of the rows whose entries are `cells`."""
        shape = (-1, len(self.means))
        z_scores = self.compute_z_scores(cells).reshape(shape)
        residuals = z_scores @ self.precision_matrix
        limits = np.maximum(np.abs(residuals), self.max_residuals)
        bins = self.compute_bins(cells).reshape(shape)
        return RowPlausibility(self, bins, z_scores, residuals, limits)

    def compute_bins(self, cells: Cells) -> np.ndarray:
        return self.bin_lookup.evaluate_cells(cells).astype(np.int8)

    def compute_z_scores(self, cells: Cells) -> np.ndarray:
        _, features, values = cells
        deviations = values / self.magnitudes[features] - self.means[features]
        return np.where(np.isnan(values), 0, deviations * self.inverse_stds[features])

    def get_conflict_bits(self, feature_indices: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Return, for each feature and bin, the conflicting bins of all features as bitmasks."""
        for index in set(feature_indices[~self._has_conflict_bits[feature_indices]].tolist()):
            self._conflict_bits[index] = _find_conflicts(self.binned_data, index)
            self._has_conflict_bits[index] = True
        return self._conflict_bits[feature_indices, bins]


@dataclass(frozen=True, eq=False)
class RowPlausibility:
    """The arrays describe the original rows, (rows, features)."""

    checker: PlausibilityChecker
    bins: np.ndarray
    z_scores: np.ndarray
    residuals: np.ndarray  # each numeric feature's scaled residual, given the other ones
    residual_limits: np.ndarray

    def is_plausible(self, row_indices: np.ndarray, changed_cells: Cells) -> np.ndarray:
        """Return whether `changed_cells` add no anomaly to each of the rows at `row_indices`."""
        checker = self.checker
        plan_indices, feature_indices, _ = changed_cells
        modified_cells = (plan_indices, feature_indices)
        original_cells = (row_indices[plan_indices], feature_indices)

        shifts = np.zeros((len(row_indices), len(checker.means)))
        shifts[modified_cells] = (
            checker.compute_z_scores(changed_cells) - self.z_scores[original_cells]
        )
        residual_shifts = (shifts[plan_indices] * checker.precision_matrix[feature_indices]).sum(
            axis=1
        )
        residuals = self.residuals[original_cells] + residual_shifts
        is_outlier = np.abs(residuals) > self.residual_limits[original_cells]

        new_bins = checker.compute_bins(changed_cells)
        bins = self.bins[row_indices]
        bins[modified_cells] = new_bins
        conflict_bits = checker.get_conflict_bits(feature_indices, new_bins)
        has_conflict = ((conflict_bits >> bins[plan_indices]) & 1).any(axis=1)
        has_conflict &= new_bins != self.bins[original_cells]

        is_plausible = np.ones(len(row_indices), dtype=bool)
        is_plausible[plan_indices[is_outlier | has_conflict]] = False
        return is_plausible


def fit_plausibility_checker(domains: Mapping[str, FeatureDomain]) -> PlausibilityChecker:
    bin_lookup = PiecewiseLinearLookup.from_segments(list(map(_build_bins, domains.values())))
    data = np.column_stack([domain.encoded_data for domain in domains.values()])
    is_numeric = np.array([domain.is_continuous for domain in domains.values()])
    feature_count = len(domains)
    magnitudes = np.ones(feature_count)
    means = np.zeros(feature_count)
    inverse_stds = np.zeros(feature_count)
    magnitudes[is_numeric] = np.nanmax(np.abs(data[:, is_numeric]), axis=0)
    scaled_data = data / magnitudes
    means[is_numeric] = np.nanmean(scaled_data[:, is_numeric], axis=0)
    inverse_stds[is_numeric] = 1 / np.nanstd(scaled_data[:, is_numeric], axis=0)

    z_scores = np.nan_to_num((scaled_data - means) * inverse_stds)
    correlations = z_scores.T @ z_scores / len(data)
    precision_matrix = np.linalg.inv(correlations + RIDGE_PENALTY * np.eye(feature_count))
    residuals = np.abs(z_scores @ precision_matrix)
    max_residuals = np.quantile(residuals, MAX_DISTANCE_QUANTILE, axis=0)
    return PlausibilityChecker(
        bin_lookup=bin_lookup,
        binned_data=bin_lookup.evaluate_cells(select_cells(data)).astype(int).reshape(data.shape),
        magnitudes=magnitudes,
        means=means,
        inverse_stds=inverse_stds,
        precision_matrix=precision_matrix,
        max_residuals=np.where(is_numeric, max_residuals, np.inf),
        _conflict_bits=np.zeros((feature_count, BIN_COUNT, feature_count), np.int32),
        _has_conflict_bits=np.zeros(feature_count, dtype=bool),
    )


def _build_bins(domain: FeatureDomain) -> Segments:
    if domain.is_continuous:
        cuts = compute_quantile_cuts(domain.encoded_data, NUMERIC_BIN_COUNT, unique=False)
        bins = np.append(range(len(cuts) + 1), MAX_LEVELS)
        return Segments(cuts, bins, bins, np.zeros(len(bins)))
    top_indices = np.argsort(-domain.candidate_counts, kind="stable")[:MAX_LEVELS]
    levels = np.sort(domain.candidate_values[top_indices])
    bins = np.arange(len(levels))
    return build_discrete_segments(levels, bins, other=MAX_LEVELS, missing=MAX_LEVELS)


def _find_conflicts(binned_data: np.ndarray, feature_index: int) -> np.ndarray:
    """Return the bins that conflict with each bin of one feature, as (bins, features) bitmasks."""
    feature_count = binned_data.shape[1]
    offsets = binned_data[:, [feature_index]] * feature_count + np.arange(feature_count)
    flat_indices = (offsets * BIN_COUNT + binned_data).ravel()
    flat_counts = np.bincount(flat_indices, minlength=BIN_COUNT * feature_count * BIN_COUNT)
    counts = flat_counts.reshape(BIN_COUNT, feature_count, BIN_COUNT)
    counts[MAX_LEVELS] = 0
    counts[:, :, MAX_LEVELS] = 0
    counts[:, feature_index] = 0
    totals = np.maximum(1, counts.sum(axis=(0, 2), keepdims=True))
    expected_counts = counts.sum(axis=2, keepdims=True) * counts.sum(axis=0) / totals
    conflicts = (counts == 0) & (expected_counts >= MIN_EXPECTED_PAIR_COUNT)
    return conflicts @ (1 << np.arange(BIN_COUNT))
