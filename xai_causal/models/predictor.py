"""A wrapped model together with the rule that turns its outputs into decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal.data.conversion import assign_columns
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.data.row_batch import RowBatch
from xai_causal.data.validation import cast_arrays
from xai_causal.errors import MissingValuesError, ModelError
from xai_causal.models.decision import DecisionRule
from xai_causal.models.wrapper import ModelWrapper

ROWS_PER_CALL = 12_000  # amortizes the call overhead and still fits the CPU cache


@dataclass(frozen=True, eq=False)
class Predictor:
    model: ModelWrapper
    decision: DecisionRule
    space: FeatureSpace
    example_row: pd.DataFrame  # one training row, whose values replace missing ones in a diagnosis
    output: int | str | None = None  # the selected output of a multi-output model

    def conform_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the required columns of `rows`, in the order and dtypes seen at fit."""
        return self.conform_batch(rows).frame

    def conform_batch(self, rows: pd.DataFrame) -> RowBatch:
        """Validate and cast `rows`, and return them as a batch."""
        self.model.check_unchanged()
        return RowBatch(self.space, cast_arrays(self.model.mask_missing(rows), self.space.casters))

    def predict_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's outputs and predicted class indices for conformed `rows`."""
        return predict_in_chunks(self.model, self.decision, rows)

    @contextmanager
    def diagnose_missing_values(self, rows: pd.DataFrame) -> Iterator[None]:
        """Turn a model failure that missing values cause into an error that names their columns."""
        try:
            yield
        except ModelError as error:
            if columns := self._find_required_columns(rows):
                raise MissingValuesError(columns) from error
            raise

    def _find_required_columns(self, rows: pd.DataFrame) -> list[str]:
        """Return each column, complete at fit, whose missing values alone make the model fail."""
        example_rows = self.example_row.iloc[[0] * len(rows)].set_axis(rows.index)
        imputed_columns = {
            name: example_rows[name]
            for name, column in self.space.columns.items()
            if not column.has_missing and rows[name].hasnans
        }
        if not imputed_columns or not self._can_score(assign_columns(rows, imputed_columns)):
            return []
        return [
            name
            for name in imputed_columns
            if not self._can_score(assign_columns(rows, imputed_columns | {name: rows[name]}))
        ]

    def _can_score(self, rows: pd.DataFrame) -> bool:
        try:
            self.model(rows)
        except ModelError:
            return False
        return True


def predict_in_chunks(
    model: ModelWrapper, decision: DecisionRule, rows: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outputs and predicted class indices of one or more conformed rows."""
    outputs = []
    class_indices = []
    for start in range(0, len(rows), ROWS_PER_CALL):
        chunk = rows.iloc[start : start + ROWS_PER_CALL]
        outputs.append(model(chunk))
        class_indices.append(decision.predict_class_indices(model, chunk, outputs[-1]))
    return np.concatenate(outputs), np.concatenate(class_indices)
