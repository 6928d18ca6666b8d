"""Maskers, which evaluate the model on masked rows.

A masked row takes the features of a coalition from a foreground row, the one being explained, and
the other features from a background row.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.data.casting import concat_columns
from xai_causal.models.predictor import ROWS_PER_CALL


class Masker(ABC):
    """Scores masked rows, and each distinct row only once."""

    rows_per_call = ROWS_PER_CALL

    def __init__(
        self,
        value_codes: np.ndarray,
        feature_indices: np.ndarray,
        feature_count: int,
        background_count: int,
    ) -> None:
        """`value_codes` factorizes each column of the background rows, then the foreground rows."""
        self._foreground_offset = background_count
        self._hashes = _hash_features(value_codes, feature_indices, feature_count)

    @abstractmethod
    def score_masked_rows(
        self, foreground_indices: np.ndarray, background_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return the outputs, (masks, outputs). Both indices refer to the stacked rows."""

    def compute_outputs(
        self, foreground_indices: np.ndarray, background_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return the outputs of the masked rows, (..., outputs).

        The indices broadcast with the leading axes of `masks`, which is (..., features).
        """
        foreground_indices = foreground_indices + self._foreground_offset
        shape = np.broadcast_shapes(
            foreground_indices.shape, background_indices.shape, masks.shape[:-1]
        )
        indicators = masks.astype("u8")
        hashes = np.einsum("...j,...j->...", indicators, self._hashes[foreground_indices])
        hashes = hashes + np.einsum(
            "...j,...j->...", 1 - indicators, self._hashes[background_indices]
        )
        inverse, unique_hashes = pd.factorize(hashes.ravel())
        unique_indices = np.empty(len(unique_hashes), dtype=np.intp)
        unique_indices[inverse] = np.arange(len(inverse))

        foreground_indices = np.broadcast_to(foreground_indices, shape)
        background_indices = np.broadcast_to(background_indices, shape)
        masks = np.broadcast_to(masks, (*shape, masks.shape[-1]))
        call_count = math.ceil(len(unique_indices) / self.rows_per_call)
        outputs = []
        for chunk in np.array_split(unique_indices, call_count):
            index = np.unravel_index(chunk, shape)
            chunk_outputs = self.score_masked_rows(
                foreground_indices[index], background_indices[index], masks[index]
            )
            outputs.append(chunk_outputs)
        return np.concatenate(outputs)[inverse].reshape(*shape, -1)


class FrameMasker(Masker):
    """Builds masked rows as DataFrames with the original dtypes.

    They are passed to `score_function`, which is the model by default.
    """

    def __init__(
        self,
        problem: ShapleyProblem,
        foreground: pd.DataFrame,
        background: pd.DataFrame,
        score_function: Callable[[pd.DataFrame], np.ndarray] | None = None,
    ) -> None:
        columns = list(problem.model.input_spec.columns)
        stacked = _stack_frames(background[columns], foreground[columns])
        self._score_function = score_function or problem.model
        self._feature_indices = problem.feature_indices
        self._column_names = stacked.columns
        self._arrays = [_get_column_array(values) for _, values in stacked.items()]
        self._matrix = None
        if _has_one_numeric_dtype(stacked):
            self._matrix = np.ascontiguousarray(stacked.to_numpy())
        codes = np.column_stack([pd.factorize(array)[0] for array in self._arrays])
        super().__init__(codes, problem.feature_indices, len(problem.features), len(background))

    def score_masked_rows(
        self, foreground_indices: np.ndarray, background_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        frame = self._build_masked_frame(foreground_indices, background_indices, masks)
        return self._score_function(frame)

    def _build_masked_frame(
        self, foreground_indices: np.ndarray, background_indices: np.ndarray, masks: np.ndarray
    ) -> pd.DataFrame:
        column_masks = masks[:, self._feature_indices]
        if self._matrix is not None:
            matrix = self._matrix[background_indices]
            np.copyto(matrix, self._matrix[foreground_indices], where=column_masks)
            return pd.DataFrame(matrix, columns=self._column_names, copy=False)

        offsets = np.ascontiguousarray(column_masks.T) * (foreground_indices - background_indices)
        source_indices = background_indices + offsets  # (columns, masks)
        columns = {}
        for name, array, indices in zip(
            self._column_names, self._arrays, source_indices, strict=True
        ):
            values = array.take(indices)
            # pandas would infer another dtype from a bare object array.
            columns[name] = pd.Series(values, dtype=object) if array.dtype == object else values
        return pd.DataFrame(columns, copy=False)


def _hash_features(
    value_codes: np.ndarray, feature_indices: np.ndarray, feature_count: int
) -> np.ndarray:
    """Return 64-bit hashes, (rows, features), whose sum over the features identifies a row."""
    row_count, column_count = value_codes.shape
    value_ids = (value_codes + 1) * column_count + np.arange(column_count)
    column_hashes = pd.util.hash_array(value_ids.ravel()).reshape(value_codes.shape)
    feature_hashes = np.zeros((row_count, feature_count), dtype="u8")
    np.add.at(feature_hashes.T, feature_indices, column_hashes.T)
    return feature_hashes


def _stack_frames(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    if first.dtypes.equals(second.dtypes):
        return pd.concat([first, second], ignore_index=True)
    return pd.DataFrame({name: concat_columns([first[name], second[name]]) for name in first})


def _has_one_numeric_dtype(frame: pd.DataFrame) -> bool:
    dtype, *other_dtypes = set(frame.dtypes)
    return not other_dtypes and isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _get_column_array(values: pd.Series) -> np.ndarray | ExtensionArray:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
