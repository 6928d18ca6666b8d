"""Verification of a specialized engine on masked versions of the rows that it explains.

A match on the row itself is not sufficient. A multivariate imputer, for example, is column-wise on
complete rows, but imputes a different value in each masked row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.attribution.encoding import PipelineEncoder, are_equal, build_bit_masks
from xai_causal.attribution.engine import ParsedModel, ShapleyProblem
from xai_causal.attribution.masker import FrameMasker
from xai_causal.data.conversion import (
    ColumnArray,
    get_array,
    get_column_arrays,
    look_up_indices,
    to_float_array,
    to_level_keys,
)
from xai_causal.models import default_forest

MIN_PROBE_COUNT = 16  # masked rows per checked row
ELEMENTS_PER_CALL = 2_000_000
ROWS_PER_MISSING_COLUMN = 16  # background rows with a missing value that are checked at fit
# scikit-learn's transformers that never combine columns.
_COLUMN_WISE_TRANSFORMERS = {
    "Binarizer",
    "KBinsDiscretizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "MissingIndicator",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "SimpleImputer",
    "StandardScaler",
    "TargetEncoder",
}


@dataclass(frozen=True, eq=False)
class Verifier:
    problem: ShapleyProblem
    encoder: PipelineEncoder
    parsed_model: ParsedModel | None

    def accepts_background(self) -> bool:
        """Return whether the background rows match, including those with a rare missing value."""
        rows = self.problem.background
        is_missing = rows[list(self._domains)].isna().to_numpy()
        is_within_limit = is_missing.cumsum(axis=0) <= ROWS_PER_MISSING_COLUMN
        selected = (is_missing & is_within_limit).any(axis=1)
        return not self._check_rows(rows, selected).any()

    def find_mismatches(self, rows: pd.DataFrame) -> np.ndarray:
        """Return a mask of the rows for which the engine differs from the model after masking."""
        arrays = get_column_arrays(rows)
        is_novel = [
            domain.find_novel_values(arrays[name]) for name, domain in self._domains.items()
        ]
        return self._check_rows(rows, np.any(is_novel, axis=0))

    def _check_rows(self, rows: pd.DataFrame, selected: np.ndarray) -> np.ndarray:
        """Return a mask of the mismatched rows.

        The `selected` rows have their encoding and outputs checked. The others have only their
        encoding checked, and only if a step may combine columns.
        """
        mismatch_mask = np.zeros(len(rows), dtype=bool)
        if selected.any():
            mismatch_mask[selected] = self._check_masked_rows(rows[selected], self._encode_and_flag)
        if not all(map(_is_column_wise, self.encoder.steps)) and not selected.all():
            mismatch_mask[~selected] = self._check_masked_rows(
                rows[~selected], self.encoder.encode_rows
            )
        return mismatch_mask

    def _encode_and_flag(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the encoded matrix. A parsed model appends a column that flags a mismatch."""
        if self.parsed_model is None:
            return self.encoder.encode_rows(rows)
        matrix, _, mismatch_mask = self.parsed_model.encode_and_score(rows)
        return np.column_stack([matrix, mismatch_mask])

    def _check_masked_rows(
        self, rows: pd.DataFrame, encode: Callable[[pd.DataFrame], np.ndarray]
    ) -> np.ndarray:
        """Return a mask of the rows that `encode` flags, or does not encode column-wise."""
        masks, background, background_matrix = self._probes
        column_masks = masks[:, self.encoder.feature_indices]
        column_count = len(self.encoder.feature_indices)
        # The last mask selects the row itself, so that one call encodes everything.
        masks = np.vstack([masks, np.ones_like(masks[0])])
        background_indices = np.arange(len(masks)) % len(background)
        batch_size = max(1, ELEMENTS_PER_CALL // column_masks.size)
        mismatch_masks = []
        for start in range(0, len(rows), batch_size):
            batch = rows.iloc[start : start + batch_size]
            masker = FrameMasker(self.problem, batch, background, encode)
            row_indices = np.arange(len(batch))[:, None]
            encoded = masker.compute_outputs(row_indices, background_indices, masks)
            matrices, flags = np.split(encoded, [column_count], axis=-1)
            expected = np.where(column_masks, matrices[:, -1:], background_matrix)
            is_separable = are_equal(matrices[:, :-1], expected).all(axis=(1, 2))
            mismatch_masks.append(~is_separable | flags.any(axis=(1, 2)))
        return np.concatenate(mismatch_masks)

    @cached_property
    def _probes(self) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
        """Masks that separate any two features, a background row per mask, and its encoding."""
        masks = build_bit_masks(len(self.problem.features))
        masks = np.vstack([masks, ~masks])
        masks = np.tile(masks, (math.ceil(MIN_PROBE_COUNT / len(masks)), 1))
        order = self.problem.output_order
        ranks = np.linspace(0, len(order) - 1, len(masks)).astype(int)
        background = self.problem.background.iloc[order[ranks]]
        return masks, background, self.encoder.encode_rows(background)

    @cached_property
    def _domains(self) -> dict[str, _Domain]:
        columns = self.problem.model.input_spec.columns
        return {name: _Domain.from_column(self.problem.background[name]) for name in columns}


@dataclass(frozen=True, eq=False)
class _Domain:
    """The values of one column that the check at fit covered."""

    has_missing: bool
    index_by_value: dict[Any, int]  # the unique values, or a numeric column's `bounds`
    bounds: tuple[float, float] | None = None
    dtype: Any = None

    @classmethod
    def from_column(cls, column: pd.Series) -> _Domain:
        observed = column.dropna()
        if column.dtype.kind in "fiu" and len(observed):
            bounds = (float(observed.min()), float(observed.max()))
            return cls(column.hasnans, dict.fromkeys(bounds, 0), bounds)
        unique_values = to_level_keys(get_array(observed.drop_duplicates()))
        return cls(column.hasnans, dict.fromkeys(unique_values, 0), dtype=column.dtype)

    def find_novel_values(self, array: ColumnArray) -> np.ndarray:
        """Return a mask of the values outside the domain."""
        if isinstance(array, pd.Categorical) and array.dtype is self.dtype:
            return self._is_novel_by_code[array.codes]
        if self.bounds is None or array.dtype.kind not in "fiu":
            return self._find_unlisted_values(array)
        values = to_float_array(array)
        is_outside = (values < self.bounds[0]) | (values > self.bounds[1])
        return is_outside if self.has_missing else is_outside | np.isnan(values)

    def _find_unlisted_values(self, array: ColumnArray) -> np.ndarray:
        missing_index = 0 if self.has_missing else -1
        return look_up_indices(array, self.index_by_value, missing=missing_index) < 0

    @cached_property
    def _is_novel_by_code(self) -> np.ndarray:
        codes = [*range(len(self.dtype.categories)), -1]
        return self._find_unlisted_values(pd.Categorical.from_codes(codes, dtype=self.dtype))


def _is_column_wise(step: Any) -> bool:
    """Return whether `step` is known to compute each output column from one input column."""
    if isinstance(step, str) or step is None:  # "drop" or "passthrough"
        return True
    if not type(step).__module__.startswith("sklearn."):
        return False
    match type(step).__name__:
        case "Pipeline":
            return all(_is_column_wise(inner) for _, inner in step.steps)
        case "ColumnTransformer":
            return all(_is_column_wise(inner) for _, inner, _ in step.transformers_)
        case "FunctionTransformer":
            return step.func in (None, default_forest.encode)
        case name:
            return name in _COLUMN_WISE_TRANSFORMERS
