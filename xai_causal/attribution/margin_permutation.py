"""Permutation sampling for an additive margin behind a nonlinear link, such as a sigmoid.

Increments of the margin are cheap, which allows many permutations. The exact Shapley values of the
margin are the control variate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.engine import CoalitionValues, ShapleyValues, divide_or_zero
from xai_causal.attribution.output_transform import OutputTransform


class MarginIncrements(NamedTuple):
    """The increments of the margins. `by_feature` is None if they depend on the permutation."""

    by_rank: np.ndarray  # (rows, margins, ranks, permutations), with the reversed permutations last
    by_feature: np.ndarray | None = None  # (rows, margins, features, pairs)


class MarginEvaluator(Protocol):
    """Evaluates raw margins for fixed background rows and antithetic permutation pairs."""

    def compute_increments(self, batch: EncodedBatch) -> MarginIncrements: ...

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return the change of each background row's margins, (coalitions, pairs, margins)."""


@dataclass(frozen=True, eq=False)
class MarginPermutationSolver:
    """One sampling round. Its batches must have `control_variates`."""

    evaluator: MarginEvaluator
    output_transform: OutputTransform
    baseline: np.ndarray
    background_margins: np.ndarray  # (pairs, margins)
    weights: np.ndarray  # (pairs,), importance weights with mean 1
    ranks: np.ndarray  # (features, permutations), from `stack_antithetic_ranks`

    @property
    def elements_per_row(self) -> int:
        return self.ranks.size * self.background_margins.shape[1]

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        assert batch.control_variates is not None
        by_rank, by_feature = self.evaluator.compute_increments(batch)
        increments = self._average_by_feature(self._transform_increments(by_rank))
        if by_feature is None:
            control = self._average_by_feature(by_rank)
        else:
            control = by_feature * self.weights
        control = self._center_softmax_margins(control, batch.outputs)
        exact_values = self._center_softmax_margins(batch.control_variates.mT, batch.outputs)
        values, errors = _apply_control_variate(increments, control, exact_values)
        has_increments = control.any(axis=-1)
        if has_increments.all():
            return ShapleyValues(values.mT, errors.mT)
        # A feature without any nonzero increment is extrapolated from its value on the margin.
        slopes = divide_or_zero(np.abs(values).sum(axis=-1), np.abs(exact_values).sum(axis=-1))
        extrapolated = slopes[..., None] * exact_values * ~has_increments
        return ShapleyValues((values + extrapolated).mT, (errors + np.abs(extrapolated)).mT)

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        weights = self.weights
        gains = self.evaluator.compute_coalition_gains(batch.matrix, row_indices, masks)
        samples = self.output_transform(self.background_margins + gains)
        sample_means = weights @ samples / len(weights)
        centered = (samples - sample_means[:, None]) * weights[:, None]
        # The control variate is the background output minus the baseline, whose true mean is 0.
        deviations = self.output_transform(self.background_margins) - self.baseline
        control = deviations.T * weights
        corrections, errors = _apply_control_variate(centered.mT, control, 0.0)
        return CoalitionValues(sample_means + corrections, errors, samples, weights)

    def _transform_increments(self, increments: np.ndarray) -> np.ndarray:
        """Convert increments of the margins to increments of the outputs."""
        row_count, margin_count, rank_count, permutation_count = increments.shape
        shape = (row_count, margin_count, rank_count + 1, permutation_count)
        margins = np.empty(shape, increments.dtype)
        margins[:, :, 0] = self._initial_margins
        for rank in range(rank_count):  # faster than `cumsum`, which is not vectorized
            np.add(margins[:, :, rank], increments[:, :, rank], out=margins[:, :, rank + 1])
        outputs = self.output_transform(margins.swapaxes(1, -1)).swapaxes(1, -1)
        return outputs[:, :, 1:] - outputs[:, :, :-1]

    def _average_by_feature(self, increments: np.ndarray) -> np.ndarray:
        """Return each pair's weighted mean increment, (rows, margins, features, pairs)."""
        flat_increments = increments.reshape(*increments.shape[:2], -1)
        forward_indices, reverse_indices = self._increment_indices
        # The indices are in bounds, and `take` is fastest in the mode "wrap".
        pair_sums = flat_increments.take(forward_indices, axis=-1, mode="wrap")
        pair_sums += flat_increments.take(reverse_indices, axis=-1, mode="wrap")
        return pair_sums * (self.weights / 2)

    @cached_property
    def _initial_margins(self) -> np.ndarray:
        """(margins, permutations)."""
        return np.tile(self.background_margins.T, 2)

    @cached_property
    def _increment_indices(self) -> list[np.ndarray]:
        """Each direction's flat indices into (ranks, permutations), as (features, pairs)."""
        permutation_count = self.ranks.shape[1]
        indices = self.ranks * permutation_count + np.arange(permutation_count)
        return [np.ascontiguousarray(half) for half in np.hsplit(indices, 2)]

    def _center_softmax_margins(self, margins: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Subtract the probability-weighted mean over axis 1, which linearizes a softmax."""
        if self.output_transform.link != "softmax" or self.output_transform.scale:
            return margins
        means = np.einsum("rk,rk...->r...", (outputs + self.baseline) / 2, margins)
        return margins - means[:, None]


def _apply_control_variate(
    samples: np.ndarray, control: np.ndarray, expected_control: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regression estimate of the mean over the last axis, and its standard error."""
    sample_count = samples.shape[-1]
    sample_means = samples.sum(axis=-1) / sample_count
    control_means = control.sum(axis=-1) / sample_count
    covariances = _average_products(samples, control) - sample_means * control_means
    # The factor keeps the variance of a constant control above its rounding error.
    control_variances = _average_products(control, control) - (1 - 1e-6) * control_means**2
    slopes = divide_or_zero(covariances, control_variances)
    sample_variances = _average_products(samples, samples) - sample_means**2
    variances = np.maximum(sample_variances - slopes * covariances, 0) / (sample_count - 2)
    return sample_means + slopes * (expected_control - control_means), np.sqrt(variances)


def _average_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.vecdot(first, second) / first.shape[-1]
