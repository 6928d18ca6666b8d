"""Sequential sampling, which stops for a row once its values and top reasons are precise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.engine import (
    MIN_REASON_FRACTION,
    REASON_CODE_COUNT,
    CoalitionValues,
    ShapleyProblem,
    ShapleyValues,
)
from xai_causal.attribution.specialized import ChunkedSolver, Solver

MAX_RELATIVE_ERROR = 0.06  # the norm of a row's standard errors over the norm of its values
MIN_CUTOFF_Z_SCORE = 1.0  # the distance of each value from the cutoff of the top reasons


@dataclass(frozen=True, eq=False)
class AdaptiveSampler:
    """A solver that averages as many independent sampling rounds as each row needs."""

    problem: ShapleyProblem
    solvers: Sequence[Solver]  # one per round
    compute_control_variates: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def elements_per_row(self) -> int:
        return len(self.problem.features) * len(self.problem.baseline)

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        if self.compute_control_variates:
            batch = batch._replace(control_variates=self.compute_control_variates(batch.matrix))
        row_count = len(batch.outputs)
        shape = (row_count, len(self.problem.features), len(self.problem.baseline))
        result = ShapleyValues(np.empty(shape), np.empty(shape))
        # These three and `batch` have only the rows that need more samples.
        pending = np.arange(row_count)
        value_sums = np.zeros(shape)
        variance_sums = np.zeros(shape)
        for round_count, solver in enumerate(self.solvers, start=1):
            values, errors = ChunkedSolver(solver).compute_shapley_values(batch)
            value_sums += values
            variance_sums += errors**2
            error_sums = np.sqrt(variance_sums)
            if round_count == len(self.solvers):
                is_imprecise = np.zeros(len(pending), dtype=bool)
            else:  # the stopping rule is scale-invariant, so it can take sums instead of means
                is_imprecise = self._needs_more_samples(value_sums, error_sums, batch.outputs)
                if is_imprecise.all():
                    continue
            result.values[pending] = value_sums / round_count
            result.errors[pending] = error_sums / round_count
            if not is_imprecise.any():
                break
            pending = pending[is_imprecise]
            value_sums = value_sums[is_imprecise]
            variance_sums = variance_sums[is_imprecise]
            batch = batch.take_rows(is_imprecise)
        return result

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        return ChunkedSolver(self.solvers[0]).evaluate_coalitions(batch, row_indices, masks)

    def _needs_more_samples(
        self, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
    ) -> np.ndarray:
        """Return a mask of the rows with large errors, or with a value near the reason cutoff."""
        row_indices = np.arange(len(outputs))
        output_indices = outputs.argmax(axis=1)
        values = values[row_indices, :, output_indices]
        errors = errors[row_indices, :, output_indices]
        max_squared_errors = MAX_RELATIVE_ERROR**2 * np.vecdot(values, values)
        has_large_errors = np.vecdot(errors, errors) > max_squared_errors

        if self.problem.threshold is not None:
            values = values * np.where(outputs >= self.problem.threshold, 1, -1)
        ascending = np.concatenate([values, np.zeros((len(values), REASON_CODE_COUNT))], axis=1)
        ascending.sort(axis=1)
        rank_cutoffs = (ascending[:, -REASON_CODE_COUNT] + ascending[:, -REASON_CODE_COUNT - 1]) / 2
        size_cutoffs = MIN_REASON_FRACTION * np.abs(values).sum(axis=1)
        cutoffs = np.maximum(np.maximum(rank_cutoffs, size_cutoffs)[:, None], 2 * errors)
        is_near_cutoff = np.abs(values - cutoffs) < MIN_CUTOFF_Z_SCORE * errors
        return has_large_errors | is_near_cutoff.any(axis=1)
