"""A batch of validated rows, converted once into each form that an explanation reads.

An operation on a pandas column has a fixed cost that exceeds the work for a few rows. Consumers
therefore read `matrix` with whole-matrix operations, and only the model reads `frame`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from xai_causal.data.conversion import (
    ColumnArray,
    build_frame,
    get_column_arrays,
    is_narrow_float,
    look_up_keys,
    to_epoch_days,
    to_float_array,
    to_json_values,
    to_level_keys,
)
from xai_causal.data.feature_groups import JointGroup
from xai_causal.data.feature_space import FeatureSpace

_UNUSUAL_LABELS = np.array([None, "unseen", "outside", "missing"])


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Matrices have shape (rows, features), with the features in the order of `space.schema`."""

    space: FeatureSpace
    arrays: Mapping[str, ColumnArray]  # by column, as cast by `space.casters`
    _level_keys: dict[str, list[Any]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_frame(cls, space: FeatureSpace, rows: pd.DataFrame) -> Self:
        """Return the batch of `rows` that are already cast."""
        return cls(space, get_column_arrays(rows))

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def take_rows(self, row_slice: slice) -> RowBatch:
        if range(len(self))[row_slice] == range(len(self)):
            return self
        return RowBatch(self.space, {name: array[row_slice] for name, array in self.arrays.items()})

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The columns in the order and dtypes seen at fit."""
        return build_frame(self.arrays)

    @cached_property
    def json_values(self) -> list[list[Any]]:
        """By feature, each row's JSON scalar, or its dict of scalars for a `JointGroup`."""
        return [self._get_json_values(name) for name in self.space.schema]

    @cached_property
    def feature_arrays(self) -> dict[str, ColumnArray]:
        """The values of each feature, which for a group of columns are its levels."""
        groups = self.space.groups.groups
        return {
            name: groups[name].compute_levels(self.frame) if name in groups else self.arrays[name]
            for name in self.space.schema
        }

    @cached_property
    def is_missing(self) -> np.ndarray:
        return np.array([pd.isna(array) for array in self.feature_arrays.values()], dtype=bool).T

    @cached_property
    def level_codes(self) -> np.ndarray:
        """Each value's index in the levels of its feature, or -1 if it is missing or unseen."""
        mappings = [column.index_by_level for column in self.space.schema.values()]
        return self.look_up_levels(mappings)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The values as `Column.encode_values` returns them: numbers or level codes, or NaN."""
        matrix = np.where(self.is_missing, np.nan, self.level_codes)
        for index, (name, column) in enumerate(self.space.schema.items()):
            if column.is_ordered:
                array = self.feature_arrays[name]
                if column.kind == "date":
                    matrix[:, index] = to_epoch_days(array, column.date_format)
                else:
                    matrix[:, index] = to_float_array(array)
        return matrix

    @cached_property
    def encoded_columns(self) -> dict[str, np.ndarray]:
        """The columns of `matrix` by feature, which is the form that constraints read."""
        return dict(zip(self.space.schema, self.matrix.T, strict=True))

    def look_up_levels(self, mappings: Sequence[Mapping[Any, int]]) -> np.ndarray:
        """Return each value's code in the mapping of its feature, or -1 if it is not a key."""
        codes = np.full((len(mappings), len(self)), -1)
        for index, (name, mapping) in enumerate(zip(self.feature_arrays, mappings, strict=True)):
            if mapping:
                keys = self._get_level_keys(name)
                codes[index] = look_up_keys(keys, mapping, missing=-1, other=-1)
        return codes.T

    def flag_unusual_values(self) -> np.ndarray:
        """Flag each value as "unseen", "outside" or "missing" relative to the fit, or as None."""
        domains = self.space.domains
        is_unseen = domains.has_levels & (self.level_codes < 0)
        is_outside = (self.matrix < domains.lower_bounds) | (self.matrix > domains.upper_bounds)
        label_indices = np.where(is_outside, 2, is_unseen)
        return _UNUSUAL_LABELS[np.where(self.is_missing, 3 * ~domains.has_missing, label_indices)]

    def _get_json_values(self, name: str) -> list[Any]:
        groups = self.space.groups
        if isinstance(groups.groups.get(name), JointGroup):
            return groups.get_json_values(name, self.frame)
        array = self.feature_arrays[name]
        return to_json_values(array) if is_narrow_float(array) else self._get_level_keys(name)

    def _get_level_keys(self, name: str) -> list[Any]:
        if name not in self._level_keys:
            caster = self.space.casters.get(name)
            convert = caster.to_level_keys if caster else to_level_keys
            self._level_keys[name] = convert(self.feature_arrays[name])
        return self._level_keys[name]


def stack_cuts(cuts_by_feature: Sequence[Sequence[float] | np.ndarray]) -> np.ndarray:
    """Return ascending cuts as one array, (features, cuts), padded with at least one infinity."""
    width = max(map(len, cuts_by_feature)) + 1
    stacked = np.full((len(cuts_by_feature), width), np.inf)
    for index, cuts in enumerate(cuts_by_feature):
        stacked[index, : len(cuts)] = cuts
    return stacked


def count_lower_cuts(matrix: np.ndarray, stacked_cuts: np.ndarray) -> np.ndarray:
    """Return the number of its feature's cuts below each value, as `numpy.searchsorted` does."""
    return (matrix > stacked_cuts.T[:, None]).sum(axis=0)
