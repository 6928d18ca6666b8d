"""The columns and features of a fitted table."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal.data.casting import ColumnCaster
from xai_causal.data.feature_groups import FeatureGroups
from xai_causal.data.schema import Column, Schema

# New rows often exceed the fitted range slightly, so this fraction of the range is tolerated.
OUT_OF_RANGE_MARGIN = 0.1


class FeatureDomains(NamedTuple):
    """What the fit saw of each feature, as arrays in the order of the schema."""

    is_ordered: np.ndarray
    has_levels: np.ndarray
    has_missing: np.ndarray
    lower_bounds: np.ndarray  # of the tolerated range; infinite for an unordered feature
    upper_bounds: np.ndarray


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The features that the model reads, that are in the graph, or that are protected."""

    all_columns: tuple[str, ...]  # every column of X at fit; names the columns of an array
    columns: Schema  # the columns that a row must have
    schema: Schema  # one entry per feature; a feature is a column or a group of columns
    groups: FeatureGroups
    left_out: Mapping[str, str]  # the kind of each column that the graph cannot use
    casters: Mapping[str, ColumnCaster]

    @cached_property
    def domains(self) -> FeatureDomains:
        columns = self.schema.values()
        lower_bounds, upper_bounds = np.array(list(map(_compute_tolerated_range, columns))).T
        return FeatureDomains(
            is_ordered=np.array([column.is_ordered for column in columns]),
            has_levels=np.array([bool(column.levels) for column in columns]),
            has_missing=np.array([column.has_missing for column in columns]),
            lower_bounds=lower_bounds,
            upper_bounds=upper_bounds,
        )


def _compute_tolerated_range(column: Column) -> tuple[float, float]:
    """Return the fitted range with its margin, which never extends below zero from above it."""
    if column.low is None or column.high is None:
        return -np.inf, np.inf
    margin = OUT_OF_RANGE_MARGIN * (column.high - column.low)
    lower_bound = max(column.low - margin, 0) if column.low >= 0 else column.low - margin
    return lower_bound, column.high + margin


def build_casters(data: pd.DataFrame, columns: Schema) -> dict[str, ColumnCaster]:
    """Return, for each column of `data`, the caster of new values to its dtype."""
    return {name: ColumnCaster(data[name], columns[name]) for name in data}
