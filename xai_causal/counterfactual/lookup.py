"""Evaluates a function of each feature on many cells at once, whatever their features.

A counterfactual changes few cells of its row. One binary search over all features' values handles
them together, where a loop over the features would cost more than the model's prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_MAX_FLOAT = np.finfo(float).max


class Cells(NamedTuple):
    """Some entries of an encoded matrix of shape (rows, features)."""

    row_indices: np.ndarray
    feature_indices: np.ndarray
    values: np.ndarray


def select_cells(encoded_rows: np.ndarray, mask: np.ndarray | None = None) -> Cells:
    """Return the entries where `mask` is true, or all entries, in row-major order."""
    flat_indices = np.arange(encoded_rows.size) if mask is None else np.flatnonzero(mask)
    row_indices, feature_indices = np.divmod(flat_indices, encoded_rows.shape[1])
    return Cells(row_indices, feature_indices, encoded_rows[row_indices, feature_indices])


@dataclass(frozen=True, eq=False)
class ValueIndex:
    """The entries of all features: each one's ascending values, an upper limit, then missing."""

    keys: np.ndarray  # complex, which sorts by feature index (real) and then by value (imaginary)

    @classmethod
    def from_values(cls, values_by_feature: Sequence[np.ndarray]) -> Self:
        keys = [
            _build_keys(index, np.append(values, [_MAX_FLOAT, np.nan]))
            for index, values in enumerate(values_by_feature)
        ]
        return cls(np.concatenate(keys))

    def find_entries(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's first entry at or above its value, and whether they are equal."""
        keys = _build_keys(cells.feature_indices, cells.values)
        entries = self.keys.searchsorted(keys)
        return entries, self.keys[entries] == keys


class Segments(NamedTuple):
    """One feature's function. The last three have two extra entries: the limit, and missing."""

    values: np.ndarray  # ascending
    at_value: np.ndarray
    below_value: np.ndarray  # the limit from the left
    slopes: np.ndarray  # between the previous value and this one


@dataclass(frozen=True, eq=False)
class PiecewiseLinearLookup:
    """A piecewise linear function of each feature, which may be discontinuous."""

    index: ValueIndex
    at_value: np.ndarray
    below_value: np.ndarray
    slopes: np.ndarray

    @classmethod
    def from_segments(cls, segments: Sequence[Segments]) -> Self:
        values, *arrays = zip(*segments, strict=True)
        return cls(ValueIndex.from_values(values), *map(np.concatenate, arrays))

    def evaluate_cells(self, cells: Cells) -> np.ndarray:
        entries, is_exact = self.index.find_entries(cells)
        slopes = self.slopes[entries]
        offsets = np.where(slopes != 0, self.index.keys.imag[entries], np.nan) - cells.values
        between = self.below_value[entries] - np.where(slopes != 0, slopes * offsets, 0)
        return np.where(is_exact, self.at_value[entries], between)


def build_discrete_segments(
    values: np.ndarray, outputs: np.ndarray, *, other: float, missing: float
) -> Segments:
    """Return the function that maps `values` to `outputs`, and any other value to `other`."""
    entry_count = len(values) + 2
    at_value = np.append(outputs, [other, missing])
    return Segments(values, at_value, np.full(entry_count, other), np.zeros(entry_count))


def _build_keys(feature_indices: np.ndarray | int, values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(values), complex)
    keys.real = feature_indices
    keys.imag = np.fmin(values, np.inf)  # NaN becomes infinity
    return keys
