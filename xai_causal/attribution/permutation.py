"""The model-agnostic engine ("walks"): Shapley values by antithetic permutation sampling.

A permutation replaces a background row's features by the explained row's, one at a time. Each
increment of the output is the marginal contribution of one feature. Every sampled background row
has a pair of permutations: a random one and its reverse (Mitchell, Cooper, Frank and Holmes, 2022).
With a feature's main effect g as control variate, its Shapley value is estimated as

    slope * g(row) + shrinkage * mean(increment - slope * (g(row) - g(background row)))

since g has mean zero over the background. `permutation_plan` draws the sample and fits g.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from xai_causal._utils.types import JsonObject
from xai_causal.attribution.engine import (
    CoalitionValues,
    MainEffects,
    ShapleyProblem,
    ShapleyValues,
    divide_or_zero,
    enforce_efficiency,
)
from xai_causal.attribution.masker import FrameMasker, Masker
from xai_causal.attribution.permutation_plan import PermutationPlan, build_permutation_plan
from xai_causal.effects.splines import evaluate_splines

MAX_BATCH_ELEMENTS = 1_000_000  # rows x pairs x features x outputs: tens of megabytes
MAX_BALANCE_DIRECTIONS = 8  # each costs the variance estimate one degree of freedom
# The weight of the pilot run, in pairs. More suits neural networks, and fewer suits trees.
PRIOR_PAIR_COUNT = 24


@dataclass(frozen=True, eq=False)
class PermutationEngine:
    problem: ShapleyProblem
    plan: PermutationPlan
    name: str = "walks"
    parsed_model: None = None

    @classmethod
    def from_problem(cls, problem: ShapleyProblem, rng: np.random.Generator) -> Self:
        return cls(problem, build_permutation_plan(problem, rng))

    @classmethod
    def from_state(cls, problem: ShapleyProblem, state: JsonObject) -> Self:
        return cls(problem, PermutationPlan.from_state(state))

    def get_state(self) -> JsonObject:
        return self.plan.get_state()

    @property
    def main_effects(self) -> MainEffects:
        return MainEffects(self.plan.spline_coefficients, self.plan.residual_std)

    @property
    def elements_per_row(self) -> int:
        return self.plan.ranks.size * len(self.problem.baseline)

    @property
    def max_batch_rows(self) -> int:
        return max(1, MAX_BATCH_ELEMENTS // self.elements_per_row)

    @cached_property
    def background_rows(self) -> pd.DataFrame:
        """The sampled background row of each pair."""
        return self.problem.background.iloc[self.plan.background_indices]

    @cached_property
    def background_effects(self) -> np.ndarray:
        """The main effects at `background_rows`, (pairs, features, outputs)."""
        return self.evaluate_main_effects(self.background_rows)

    @cached_property
    def balance_directions(self) -> np.ndarray:
        """The principal components on which the sample is balanced, (pairs, directions)."""
        effects = self.background_effects.reshape(self.plan.pair_count, -1)
        covariates = effects * self.plan.weights[:, None]
        centered = covariates - covariates.mean(axis=0)
        directions, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
        is_nonzero = singular_values > 1e-6 * singular_values[0]
        return directions[:, is_nonzero][:, :MAX_BALANCE_DIRECTIONS]

    def evaluate_main_effects(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the main effects at `rows`, (rows, features, outputs)."""
        coordinates = self.problem.compute_knot_coordinates(rows)
        return evaluate_splines(self.plan.spline_coefficients, coordinates)

    def evaluate_batch(self, rows: pd.DataFrame) -> PermutationEvaluation:
        masker = FrameMasker(self.problem, rows, self.background_rows)
        return PermutationEvaluation(self, rows, masker)


@dataclass(frozen=True, eq=False)
class PermutationEvaluation:
    """The estimator for one batch. Arrays of increments are (rows, pairs, features, outputs)."""

    engine: PermutationEngine
    rows: pd.DataFrame
    masker: Masker

    @cached_property
    def _coalition_outputs(self) -> np.ndarray:
        schedule = self.engine.plan.schedule
        row_indices = np.arange(len(self.rows))[:, None]
        return self.masker.compute_outputs(row_indices, schedule.pair_indices, schedule.masks)

    @property
    def outputs(self) -> np.ndarray:
        return self._coalition_outputs[:, self.engine.plan.schedule.full_coalition_index]

    def evaluate_coalitions(self, row_indices: np.ndarray, masks: np.ndarray) -> CoalitionValues:
        pair_count = self.engine.plan.pair_count
        weights = self.engine.plan.weights
        samples = self.masker.compute_outputs(
            row_indices[:, None], np.arange(pair_count), masks[:, None]
        )
        means = weights @ samples / pair_count
        centered = (samples - means[:, None]) * weights[:, None]
        # The sample is balanced on the main effects, so their variance is not sampling error.
        control = np.tensordot(~masks, self.engine.background_effects, axes=(1, 1))
        control = control * weights[:, None]
        imbalances = control.mean(axis=1)
        control -= imbalances[:, None]
        covariances = (centered * control).mean(axis=1)
        explained_variances = divide_or_zero(covariances**2, control.var(axis=1))
        variances = np.maximum(centered.var(axis=1) - explained_variances, 0) / (pair_count - 2)
        # The main effects have mean zero, so what the balance leaves of them shifts the estimate.
        variances += divide_or_zero(explained_variances, control.var(axis=1)) * imbalances**2
        return CoalitionValues(means, np.sqrt(variances), samples, weights)

    def compute_shapley_values(self) -> ShapleyValues:
        plan = self.engine.plan
        weights = plan.weights[:, None, None]
        sample_counts = plan.sample_counts[:, None]
        is_sampled = plan.sampled_mask[..., None]
        row_effects = self.engine.evaluate_main_effects(self.rows)

        increments = weights * plan.schedule.compute_increments(self._coalition_outputs)
        control = (row_effects[:, None] - self.engine.background_effects) * (weights * is_sampled)
        slopes = self._estimate_slopes(increments, control)
        residuals = increments - slopes[:, None] * control
        mean_residuals = residuals.sum(axis=1) / sample_counts
        # The mean of few pairs is shrunk towards the main effect. With all pairs, the factor is 1.
        shrinkage = sample_counts / (sample_counts + PRIOR_PAIR_COUNT)
        shrinkage *= 1 + PRIOR_PAIR_COUNT / plan.pair_count
        values = slopes * row_effects + shrinkage * mean_residuals
        centered_residuals = residuals - mean_residuals[:, None] * is_sampled
        variances = shrinkage * self._estimate_variances(centered_residuals)

        mean_squared_effects = (plan.spline_coefficients**2).mean(axis=1)
        variance_floors = 1e-12 * (values**2 + plan.residual_std**2 + mean_squared_effects)
        totals = self.outputs - self.engine.problem.baseline
        values = enforce_efficiency(values, variances + variance_floors, totals)

        # The sample variance omits rare contributions that were not drawn, and the slopes' error.
        tail_errors = np.abs(residuals).max(axis=(1, 2))[:, None] / (8 * plan.pair_count)
        slope_errors = self._estimate_slope_errors(control, row_effects)
        errors = np.sqrt(variances + tail_errors**2 + slope_errors**2)
        # The total is exact, so no error exceeds the sum of the other features' errors.
        max_errors = errors.sum(axis=1, keepdims=True) - errors
        return ShapleyValues(values, np.minimum(errors, max_errors))

    def _estimate_slopes(self, increments: np.ndarray, control: np.ndarray) -> np.ndarray:
        """Return the slopes of `increments` on `control`, shrunk towards the row's pooled slope."""
        plan = self.engine.plan
        cross_products = _sum_products_over_pairs(increments, control)
        squares = _sum_products_over_pairs(control, control)
        pilot_variances = plan.residual_std**2
        precisions = divide_or_zero(1.0, pilot_variances + 0.01 * pilot_variances.mean(axis=0))
        pooled_slopes = divide_or_zero(
            (cross_products * precisions).sum(axis=1), (squares * precisions).sum(axis=1)
        )
        prior_weights = PRIOR_PAIR_COUNT * squares / plan.sample_counts[:, None]
        return divide_or_zero(
            cross_products + prior_weights * pooled_slopes[:, None], squares + prior_weights
        )

    def _estimate_slope_errors(self, control: np.ndarray, row_effects: np.ndarray) -> np.ndarray:
        """Return the error due to the slopes, large if few background rows differ from the row."""
        residual_std = self.engine.plan.residual_std
        squares = control**2
        effective_sample_sizes = divide_or_zero(
            squares.sum(axis=1) ** 2, _sum_products_over_pairs(squares, squares)
        )
        total_std = np.hypot(self.engine.background_effects.std(axis=0), residual_std)
        return divide_or_zero(residual_std, total_std) * row_effects / (1 + effective_sample_sizes)

    def _estimate_variances(self, centered_residuals: np.ndarray) -> np.ndarray:
        """Return the variance of each feature's mean residual, shrunk towards the pilot run's."""
        plan = self.engine.plan
        sample_counts = plan.sample_counts[:, None]
        directions = self.engine.balance_directions
        # Variation along the directions on which the sample is balanced is not sampling error.
        is_balanced = sample_counts == plan.pair_count
        projections = np.einsum("pt,rpck->rtck", directions, centered_residuals, optimize=True)
        explained_squares = is_balanced * _sum_products_over_pairs(projections, projections)
        total_squares = _sum_products_over_pairs(centered_residuals, centered_residuals)
        squares = np.maximum(total_squares - explained_squares, 0)
        degrees_of_freedom = sample_counts - 1 - is_balanced * directions.shape[1]

        pilot_variances = plan.residual_std**2
        expected_squares = (degrees_of_freedom * pilot_variances).sum(axis=0)
        variance_ratios = divide_or_zero(squares.sum(axis=1), expected_squares)[:, None]
        prior_squares = PRIOR_PAIR_COUNT * variance_ratios * pilot_variances
        return (squares + prior_squares) / (degrees_of_freedom + PRIOR_PAIR_COUNT) / sample_counts


def _sum_products_over_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("rpck,rpck->rck", first, second)
