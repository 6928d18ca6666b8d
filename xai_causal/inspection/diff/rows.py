"""Explains the difference between the scores of two versions of a row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from xai_causal._utils.types import RowLike, Scalar
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.baseline_shapley import compute_baseline_shapley
from xai_causal.data.row_batch import RowBatch
from xai_causal.data.validation import coerce_single_row
from xai_causal.errors import RowError
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.inspection.diff.change_data import FeatureChange, ScoredSide
from xai_causal.inspection.diff.score_change import ScoreChange
from xai_causal.models.predictor import Predictor


def explain_row_change(
    predictor: Predictor,
    attributor: Attributor,
    context: ExplanationContext,
    naming: RowIdResolver,
    *,
    before: RowLike,
    after: RowLike,
    scored_class: Scalar,
    random_state: int,
) -> ScoreChange:
    row_before, side_before = _score_row(predictor, naming, before, "before")
    row_after, side_after = _score_row(predictor, naming, after, "after")
    output_index = predictor.decision.resolve_output_index(
        scored_class, default=side_after.class_index
    )

    columns_by_feature = predictor.space.groups.columns_by_feature
    is_changed = np.array(
        [
            not have_equal_values(row_before.frame, row_after.frame, columns)
            for columns in columns_by_feature.values()
        ]
    )
    with predictor.diagnose_missing_values(row_after.frame):
        values, errors = compute_baseline_shapley(
            attributor.problem,
            row_before.frame,
            row_after.frame,
            is_changed[attributor.model_feature_indices],
            np.random.default_rng(random_state),
        )
    effects = attributor.expand_to_features(values[:, output_index])
    errors = attributor.expand_to_features(errors[:, output_index])
    (unusual_before,) = row_before.flag_unusual_values()
    (unusual_after,) = row_after.flag_unusual_values()
    changes = [
        FeatureChange(
            fact=name,
            before=row_before.json_values[index][0],
            after=row_after.json_values[index][0],
            effect=float(effects[index]),
            error=float(errors[index]),
            read_by="both" if name in attributor.problem.features else "neither",
            unusual=(unusual_before[index], unusual_after[index]),
        )
        for index, name in enumerate(columns_by_feature)
        if is_changed[index]
    ]
    return ScoreChange(
        between="rows",
        baseline_effect=0.0,
        _before=side_before,
        _after=side_after,
        _output_index=output_index,
        _changes=sort_changes(changes),
        _feature_names=tuple(columns_by_feature),
        _context=context,
    )


def sort_changes(changes: Iterable[FeatureChange]) -> tuple[FeatureChange, ...]:
    return tuple(sorted(changes, key=lambda change: -abs(change.effect)))


def have_equal_values(first: pd.DataFrame, second: pd.DataFrame, columns: Iterable[str]) -> bool:
    """Return whether `columns` agree row by row in any dtypes. Missing values are all equal."""
    return all(
        np.array_equal(_to_object_array(first[name]), _to_object_array(second[name]))
        for name in columns
    )


def _to_object_array(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return values


def _score_row(
    predictor: Predictor, naming: RowIdResolver, row: RowLike, parameter: str
) -> tuple[RowBatch, ScoredSide]:
    """Validate and score `row`. An error names the `parameter` that it was passed as."""
    try:
        input_row = coerce_single_row(row, predictor.space.all_columns)
        batch = predictor.conform_batch(input_row)
        with predictor.diagnose_missing_values(batch.frame):
            (outputs,), (class_index,) = predictor.predict_rows(batch.frame)
    except RowError as error:
        raise RowError(f"{parameter}: {error}", error.column) from error
    (identifier,) = naming.resolve_identifiers(input_row)
    side = ScoredSide(predictor.decision, tuple(outputs.tolist()), int(class_index), identifier)
    return batch, side
