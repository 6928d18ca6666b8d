"""The largest difference between a parsed model and the original that counts as rounding error."""

from typing import NamedTuple, Self

import numpy as np

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.models.scale import PROBABILITY_EPSILON

RELATIVE_TOLERANCE = 2e-5  # of the output range
FLOAT32_SUM_ERROR = 4e-6  # of an output's magnitude: the rounding error of a long float32 sum
MAX_FLOAT32_ERROR = 2e-4  # of the output range: above it, rounding makes the values inexact
FLOAT64_SUM_ERROR = 1e-14
FLOAT32_PROBABILITY_ERROR = 2 * float(np.finfo(np.float32).eps)


class Tolerance(NamedTuple):
    """A tolerance on the explained scale, robust to offsets and outliers in the outputs."""

    median: np.ndarray
    output_range: float
    log_odds_limit: float | None  # the largest log-odds that is computed from a probability

    @classmethod
    def from_problem(cls, problem: ShapleyProblem) -> Self:
        outputs = problem.background_outputs
        output_spec = problem.model.output_spec
        is_log_odds = output_spec.scale == "log-odds"
        is_bounded = output_spec.output_kind == "probabilities" and not is_log_odds
        lower, upper = np.quantile(outputs, [0.01, 0.99])
        output_range = np.ptp(outputs) if is_bounded or lower == upper else upper - lower
        log_odds_limit = -np.log(PROBABILITY_EPSILON) if is_log_odds else None
        return cls(np.median(outputs, axis=0), float(output_range), log_odds_limit)

    def find_mismatches(self, parsed_outputs: np.ndarray, model_outputs: np.ndarray) -> np.ndarray:
        """Return a mask of the rows whose outputs differ by more than the tolerance."""
        ranges = self.output_range + np.abs(model_outputs - self.median)
        magnitudes = np.abs(model_outputs)
        max_errors = RELATIVE_TOLERANCE * ranges + FLOAT64_SUM_ERROR * magnitudes
        max_errors += np.minimum(FLOAT32_SUM_ERROR * magnitudes, MAX_FLOAT32_ERROR * ranges)
        if self.log_odds_limit is not None:
            odds = np.exp(np.minimum(magnitudes, self.log_odds_limit))
            max_errors += FLOAT32_PROBABILITY_ERROR * (1 + odds)
        return ~(np.abs(parsed_outputs - model_outputs) <= max_errors).all(axis=1)
