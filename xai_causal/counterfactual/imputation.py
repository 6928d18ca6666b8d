"""Multiple imputation: a row with unknown features is explained as the mean of its imputations.

Each imputation takes all unknown values from one donor row, adjusted to the table's constraints.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import (
    BatchEvaluation,
    CoalitionValues,
    ShapleyValues,
    divide_or_zero,
    enforce_efficiency,
)
from xai_causal.counterfactual.donors import DonorMatcher, build_donor_matcher
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.counterfactual.rows import encode_rows
from xai_causal.data.conversion import assign_columns
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.effects.splines import compute_coordinate_matrix, evaluate_splines
from xai_causal.errors import RowError, format_unknown_name
from xai_causal.models.predictor import Predictor

# The number of imputations, at evenly spaced output quantiles, whose Shapley values are computed.
ATTRIBUTED_IMPUTATION_COUNT = 12
SCORE_INTERVAL_QUANTILES = (0.05, 0.95)


class ImputationSummary(NamedTuple):
    """The central 90% interval of the score, from `low` to `high`, over `rows` imputations."""

    facts: tuple[str, ...]  # the unknown features
    low: float
    high: float
    ask_next: str  # the unknown feature that explains the most variance of the score
    rows: int


@dataclass(frozen=True, eq=False)
class Imputer:
    """The components that impute unknown features and score the imputed rows."""

    counterfactual_model: CounterfactualModel
    predictor: Predictor
    attributor: Attributor
    donor_matcher: DonorMatcher

    @property
    def space(self) -> FeatureSpace:
        return self.counterfactual_model.space


@dataclass(frozen=True, eq=False)
class Imputations:
    """The `BatchEvaluation` of one row with unknown features, averaged over its imputations."""

    unknown_features: tuple[str, ...]
    placeholder_row: pd.DataFrame  # the row, with arbitrary training values for unknown features
    outputs: np.ndarray  # (1, outputs), the mean over all imputations
    _imputer: Imputer
    _imputed_rows: pd.DataFrame
    _imputed_outputs: np.ndarray  # (imputations, outputs)
    _subset_evaluation: BatchEvaluation  # of `ATTRIBUTED_IMPUTATION_COUNT` imputations

    def compute_shapley_values(self) -> ShapleyValues:
        values, engine_errors = self._subset_evaluation.compute_shapley_values()
        mean = values.mean(axis=0, keepdims=True)
        variance = values.var(axis=0, keepdims=True) / ATTRIBUTED_IMPUTATION_COUNT
        errors = np.sqrt(variance + engine_errors.mean(axis=0) ** 2)
        total = self.outputs - self._imputer.attributor.problem.baseline
        return ShapleyValues(enforce_efficiency(mean, variance + 1e-12 * mean**2, total), errors)

    def evaluate_coalitions(self, row_indices: np.ndarray, masks: np.ndarray) -> CoalitionValues:
        coalition_values = self._subset_evaluation.evaluate_coalitions(
            np.arange(ATTRIBUTED_IMPUTATION_COUNT).repeat(len(masks)),
            np.tile(masks, (ATTRIBUTED_IMPUTATION_COUNT, 1)),
        )
        # Every field but the last, the background weights, has one entry per coalition.
        *per_coalition_arrays, weights = coalition_values
        means = [
            array.reshape(ATTRIBUTED_IMPUTATION_COUNT, len(masks), *array.shape[1:]).mean(axis=0)
            for array in per_coalition_arrays
        ]
        return CoalitionValues._make([*means, weights])

    def summarize_scores(self, output_index: int) -> ImputationSummary:
        space = self._imputer.space
        attributor = self._imputer.attributor
        scores = self._imputed_outputs[:, output_index]
        feature_frame = space.groups.to_feature_frame(self._imputed_rows)
        coordinates = compute_coordinate_matrix(attributor.problem.spline_bases, feature_frame)
        all_effects = evaluate_splines(attributor.main_effects.spline_coefficients, coordinates)
        effects = all_effects[..., output_index]
        effects -= effects.mean(axis=0)
        # This is the explained sum of squares of a regression of the score on each main effect.
        explained = divide_or_zero((scores @ effects) ** 2, (effects**2).sum(axis=0) - 1e-18)
        explained_by_feature = dict(zip(space.schema, explained.tolist(), strict=True))
        protected = self._imputer.counterfactual_model.causal_model.protected
        most_informative = max(
            self.unknown_features,
            key=lambda name: (name not in protected, explained_by_feature[name]),
        )
        low, high = np.quantile(scores, SCORE_INTERVAL_QUANTILES).tolist()
        mean = float(scores.mean())
        return ImputationSummary(
            facts=self.unknown_features,
            low=min(low, mean),
            high=max(high, mean),
            ask_next=most_informative,
            rows=len(scores),
        )


def resolve_unknown_features(
    space: FeatureSpace, names: str | Iterable[object] | None
) -> tuple[str, ...]:
    """Return the features that `names` refer to. Unused training columns are ignored."""
    column_names = [names] if isinstance(names, str) else list(map(str, names or ()))
    for name in column_names:
        if name not in space.schema and name not in space.all_columns:
            raise RowError(format_unknown_name("column", name, space.schema), name)
    features = space.groups.resolve_features(column_names)
    return tuple(name for name in features if name in space.schema)


def build_imputer(
    counterfactual_model: CounterfactualModel, predictor: Predictor, attributor: Attributor
) -> Imputer:
    donor_matcher = build_donor_matcher(counterfactual_model.sample, attributor.main_effects)
    return Imputer(counterfactual_model, predictor, attributor, donor_matcher)


def impute_row(
    imputer: Imputer, input_row: pd.DataFrame, unknown_features: Sequence[str]
) -> Imputations:
    """Impute the `unknown_features` of a one-row frame from each donor, and score the results."""
    model = imputer.counterfactual_model
    predictor = imputer.predictor
    columns_by_feature = model.space.groups.columns_by_feature
    columns = [column for name in unknown_features for column in columns_by_feature[name]]
    placeholders = {name: model.sample.data[name][:1].set_axis(input_row.index) for name in columns}
    placeholder_row = predictor.conform_rows(assign_columns(input_row, placeholders))

    donor_indices = imputer.donor_matcher.find_nearest_donors(placeholder_row, unknown_features)
    donors = _adjust_donors(model, donor_indices, placeholder_row, unknown_features)
    repeated_rows = placeholder_row.iloc[np.zeros(len(donors), int)].reset_index(drop=True)
    imputed_rows = assign_columns(repeated_rows, donors[columns])
    with predictor.diagnose_missing_values(placeholder_row):
        imputed_outputs = predictor.model(imputed_rows)
    mean_outputs = imputed_outputs.mean(axis=0, keepdims=True)

    order = np.argsort(imputed_outputs[:, mean_outputs.argmax()], kind="stable")
    midpoints = np.arange(ATTRIBUTED_IMPUTATION_COUNT) + 0.5
    ranks = (midpoints * len(order) / ATTRIBUTED_IMPUTATION_COUNT).astype(int)
    subset = imputed_rows.iloc[order[ranks]].reset_index(drop=True)
    return Imputations(
        unknown_features=tuple(unknown_features),
        placeholder_row=placeholder_row,
        outputs=mean_outputs,
        _imputer=imputer,
        _imputed_rows=imputed_rows,
        _imputed_outputs=imputed_outputs,
        _subset_evaluation=imputer.attributor.engine.evaluate_batch(subset),
    )


def _adjust_donors(
    model: CounterfactualModel,
    donor_indices: np.ndarray,
    row: pd.DataFrame,
    unknown_features: Sequence[str],
) -> pd.DataFrame:
    """Return the donors, with the unknown values that they would have given the row's known ones.

    Donors that then violate a constraint are dropped, unless too few would remain.
    """
    donors = encode_rows(model, model.sample.data.iloc[donor_indices].reset_index(drop=True))
    original = donors.original_values
    known_features = [name for name in model.space.schema if name not in unknown_features]
    is_known = np.isin(list(model.space.schema), known_features)
    intervened = np.where(is_known, encode_rows(model, row).original_values, original)
    modified = donors.propagate_changes(original, intervened, known_features)

    is_valid = np.ones(len(modified), dtype=bool)
    for rule, is_violated in donors.iter_violations(original, modified):
        remains_valid = is_valid & ~is_violated
        involves_unknown = not set(rule.facts).isdisjoint(unknown_features)
        if involves_unknown and remains_valid.sum() >= ATTRIBUTED_IMPUTATION_COUNT:
            is_valid = remains_valid
    modified = np.where(is_known, original, modified)
    return donors.build_frame(np.flatnonzero(is_valid), modified[is_valid])
