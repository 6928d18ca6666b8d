"""The interface of Shapley engines, which compute Shapley values and coalition values.

The value v(S) of a coalition S is the model's mean output over the background rows when the
features in S are set to the explained row's values (the interventional expectation). A feature's
Shapley value is its marginal contribution to v, averaged over all permutations of the features
(Shapley, 1953; Štrumbelj and Kononenko, 2014).
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from xai_causal._utils.types import JsonObject
from xai_causal.data.feature_groups import FeatureGroups
from xai_causal.effects.splines import SplineBasis, compute_coordinate_matrix, evaluate_basis
from xai_causal.models.wrapper import ModelWrapper

REASON_CODE_COUNT = 4  # the usual number in an adverse action notice
MIN_REASON_FRACTION = 0.005  # of the sum of a row's absolute Shapley values

logger = logging.getLogger("xai_causal.engines")


@dataclass(frozen=True, eq=False)
class ShapleyProblem:
    """A model and its background data. The players are the features that the model reads."""

    model: ModelWrapper
    feature_groups: FeatureGroups
    spline_bases: Mapping[str, SplineBasis]  # of all features, also those the model does not read
    training_sample: pd.DataFrame
    background: pd.DataFrame
    background_weights: np.ndarray  # (background rows,), sums to 1
    background_outputs: np.ndarray  # (background rows, outputs)
    permutation_pair_count: int | None  # the setting `pairs`
    threshold: float | None = None  # the decision threshold of a model with one output

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The names of the features that the model reads."""
        return self.feature_groups.resolve_features(self.model.input_spec.columns)

    @cached_property
    def feature_indices(self) -> np.ndarray:
        """The index in `features` of each input column of the model."""
        indices = {name: index for index, name in enumerate(self.features)}
        columns = self.model.input_spec.columns
        return np.array(
            [indices[self.feature_groups.feature_by_column[column]] for column in columns]
        )

    @cached_property
    def baseline(self) -> np.ndarray:
        """The value of the empty coalition, (outputs,)."""
        return self.background_weights @ self.background_outputs

    @cached_property
    def background_coordinates(self) -> np.ndarray:
        return self.compute_knot_coordinates(self.background)

    @cached_property
    def background_basis_means(self) -> np.ndarray:
        """The mean of each spline basis function over the background, (features, basis)."""
        bases = map(evaluate_basis, self.background_coordinates.T)
        return np.array([self.background_weights @ basis for basis in bases])

    @cached_property
    def output_order(self) -> np.ndarray:
        """The background row indices, sorted by the top output's index and then by its value."""
        outputs = self.background_outputs
        return np.lexsort((outputs.max(axis=1).round(10), outputs.argmax(axis=1)))

    def sample_background(self, max_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Return an equally weighted sample of at most `max_rows` background rows."""
        weights = self.background_weights
        is_weighted = np.ptp(weights) > 0
        row_count = max_rows if is_weighted else min(max_rows, len(weights))
        order = rng.permutation(len(weights))
        return self.background.iloc[order[sample_systematically(weights[order], row_count, rng)]]

    def compute_knot_coordinates(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the knot coordinates of the model's features, (rows, features)."""
        spline_bases = {name: self.spline_bases[name] for name in self.features}
        return compute_coordinate_matrix(spline_bases, self.feature_groups.to_feature_frame(rows))


class ShapleyValues(NamedTuple):
    """Shapley values and their standard errors, which are 0 for exact values."""

    values: np.ndarray  # (rows, features, outputs)
    errors: np.ndarray  # (rows, features, outputs)


class CoalitionValues(NamedTuple):
    """Estimates of v(S) for several coalitions. An exact value has one sample, its mean."""

    means: np.ndarray  # (coalitions, outputs)
    errors: np.ndarray  # (coalitions, outputs), standard errors
    samples: np.ndarray  # (coalitions, samples, outputs); coalitions share the background rows
    weights: np.ndarray | float = 1.0  # of the samples, with mean 1

    def take_coalitions(self, selection: slice) -> CoalitionValues:
        return CoalitionValues(
            self.means[selection], self.errors[selection], self.samples[selection], self.weights
        )


class MainEffects(NamedTuple):
    """Each feature's average effect on the output, as a zero-mean spline of its value."""

    spline_coefficients: np.ndarray  # (features, basis, outputs)
    residual_std: np.ndarray  # (features, outputs), of marginal contributions around the spline


class BatchEvaluation(Protocol):
    """An engine's computations for one batch of rows."""

    @property
    def outputs(self) -> np.ndarray:
        """The original model's outputs, (rows, outputs)."""

    def compute_shapley_values(self) -> ShapleyValues:
        """Return values that sum, for each row, to its output minus the baseline."""

    def evaluate_coalitions(self, row_indices: np.ndarray, masks: np.ndarray) -> CoalitionValues:
        """Return v(S) of each coalition `masks[i]` for the row `row_indices[i]`."""


class ParsedModel(Protocol):
    """An engine's reimplementation of the model, as a function of the encoded columns."""

    @property
    def feature_indices(self) -> np.ndarray:
        """The feature index of each encoded column."""

    def encode_rows(self, rows: pd.DataFrame) -> np.ndarray: ...

    def encode_and_score(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the encoded matrix, the original model's outputs and a mask of mismatched rows."""

    def __call__(self, matrix: np.ndarray) -> np.ndarray: ...

    def find_mismatches(self, parsed_outputs: np.ndarray, model_outputs: np.ndarray) -> np.ndarray:
        """Return a mask of the rows whose outputs differ by more than rounding error."""


class ShapleyEngine(Protocol):
    """An algorithm that has been prepared for one `ShapleyProblem`."""

    @property
    def name(self) -> str: ...

    @property
    def main_effects(self) -> MainEffects: ...

    @property
    def max_batch_rows(self) -> int:
        """The largest batch that keeps the memory use bounded."""

    @property
    def parsed_model(self) -> ParsedModel | None:
        """If not None, `compute_shapley_values` calls no model and may run in parallel."""

    def evaluate_batch(self, rows: pd.DataFrame) -> BatchEvaluation: ...

    def get_state(self) -> JsonObject:
        """Return what `restore_engine` needs besides the problem."""


def sample_systematically(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` ascending indices by systematic resampling with `weights`."""
    cumulative_weights = np.cumsum(weights) / weights.sum()
    quantiles = (np.arange(count) + rng.random()) / count
    return np.searchsorted(cumulative_weights[:-1], quantiles, side="right")


def divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def enforce_efficiency(values: np.ndarray, variances: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Return `values` adjusted to sum to `total` along axis 1 (the efficiency axiom).

    The residual is distributed in proportion to `variances`, so an ignored feature stays at 0.
    """
    residual = total - values.sum(axis=1)
    fractions = divide_or_zero(variances, variances.sum(axis=1, keepdims=True))
    return values + residual[:, None] * fractions
