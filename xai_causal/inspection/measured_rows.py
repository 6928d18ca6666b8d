"""The predictions and attributions of a table, computed once and shared by all its summaries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal._utils.types import VectorLike
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.inspection.attribution_table import AttributionTable, compute_attribution_table
from xai_causal.inspection.given_outcomes import BackingSource, apply_given_outcomes
from xai_causal.inspection.inputs import (
    encode_true_outcomes,
    get_max_sample_size,
    predict_rows,
    sample_row_indices,
)


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """All rows of a table, with the model's predictions and the true outcomes."""

    input_rows: pd.DataFrame  # as given, so with the index and the columns that are no features
    rows: pd.DataFrame  # validated for the model
    feature_table: pd.DataFrame  # one column per feature
    outputs: np.ndarray  # (rows, outputs)
    class_indices: np.ndarray  # (rows,), the predicted classes
    true_outcomes: np.ndarray | None  # (rows, outputs), with NaN where unknown


@dataclass(frozen=True, eq=False)
class MeasuredRows:
    """A table with the attributions of the rows at `sample_indices`, in ascending order."""

    pipeline: ExplanationPipeline  # backed by the rows of `backing_source`
    backing_source: BackingSource
    table: PredictedRows
    sample_indices: np.ndarray
    attributions: AttributionTable

    @cached_property
    def feature_table(self) -> pd.DataFrame:
        """The features of the sampled rows."""
        return self.table.feature_table.iloc[self.sample_indices]


def predict_table(
    pipeline: ExplanationPipeline, input_rows: pd.DataFrame, y: VectorLike | None
) -> PredictedRows:
    predictor = pipeline.predictor
    rows = predictor.conform_rows(input_rows)
    true_outcomes = encode_true_outcomes(predictor, input_rows, y)
    outputs, class_indices = predict_rows(predictor, rows)
    return PredictedRows(
        input_rows=input_rows,
        rows=rows,
        feature_table=pipeline.space.groups.to_feature_frame(rows),
        outputs=outputs,
        class_indices=class_indices,
        true_outcomes=true_outcomes,
    )


def measure_rows(
    pipeline: ExplanationPipeline, table: PredictedRows, progress: bool
) -> MeasuredRows:
    """Compute the attributions of all rows, or of a seeded random sample of a long table."""
    pipeline, backing_source = apply_given_outcomes(pipeline, table.rows, table.true_outcomes)
    sample_indices = sample_row_indices(len(table.rows), get_max_sample_size(pipeline))
    attributions = compute_attribution_table(pipeline, table.rows.iloc[sample_indices], progress)
    return MeasuredRows(pipeline, backing_source, table, sample_indices, attributions)
