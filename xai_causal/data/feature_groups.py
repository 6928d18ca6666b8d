"""Features that span several columns: one-hot encodings, and groups that the user defines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.bins import Bins, build_quantile_bins
from xai_causal.data.conversion import to_float_array, to_json_scalar
from xai_causal.data.schema import Column, Schema, infer_column
from xai_causal.errors import XaiCausalError, check_choices

# Indicators are mutually exclusive if they never overlap, although independent ones would be
# expected to overlap in this many rows.
MIN_EXPECTED_OVERLAP_WITH_PREFIX = 3  # no overlap then has a probability of 1 in 20
MIN_EXPECTED_OVERLAP_WITHOUT_PREFIX = 20
MAX_JOINT_COLUMNS = 4  # two bins for each of these columns give a group up to 16 levels
_SEPARATOR = re.compile(r"[_=:. \[-]+")


@dataclass(frozen=True)
class OneHotGroup:
    """One-hot indicator columns. A row with no indicator set has `dropped_level`."""

    columns: tuple[str, ...]
    levels: tuple[str, ...]
    dropped_level: str | None

    def compute_levels(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's level. Several indicators in one row give an unseen level."""
        indicators = _to_indicator_matrix(frame, self.columns)
        row_levels = np.array(self.levels, dtype=object)[indicators.argmax(axis=1)]
        row_levels[~indicators.any(axis=1)] = self.dropped_level or "none of them"
        for row_index in np.flatnonzero(indicators.sum(axis=1) > 1):
            row_levels[row_index] = " + ".join(np.compress(indicators[row_index], self.levels))
        return row_levels

    def expand_to_columns(self, values: pd.Series, reference: pd.DataFrame) -> pd.DataFrame:
        """Return the one-hot encoding of `values`, in the dtypes of `reference`."""
        indicators = {
            name: values.eq(level).to_numpy(bool)
            for name, level in zip(self.columns, self.levels, strict=True)
        }
        return pd.DataFrame(indicators).astype(reference.dtypes[list(self.columns)])


@dataclass(frozen=True)
class JointGroup:
    """Columns that form one feature, such as coordinates. Levels are combinations of `bins`."""

    columns: tuple[str, ...]
    bins: tuple[Bins, ...]

    def compute_levels(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's level, which joins the names of its bins."""
        bin_names = []
        for bins in self.bins:
            codes = bins.encode_values(frame[bins.column])
            bin_names.append(np.array([*bins.names, "?"])[codes])
        return np.array([", ".join(row) for row in zip(*bin_names, strict=True)], dtype=object)

    def expand_to_columns(self, values: pd.Series, reference: pd.DataFrame) -> pd.DataFrame:
        """Return, for each level in `values`, the column medians of its rows in `reference`."""
        reference_levels = self.compute_levels(reference)

        def select_medians(column: pd.Series) -> pd.Series:
            sorted_column = column.sort_values(key=_get_sort_key)
            sorted_levels = reference_levels[reference.index.get_indexer(sorted_column.index)]
            median_indices = []
            for level in values:
                level_indices = np.flatnonzero(sorted_levels == level)
                median_indices.append(level_indices[len(level_indices) // 2])
            return sorted_column.iloc[median_indices].reset_index(drop=True)

        return pd.DataFrame({name: select_medians(reference[name]) for name in self.columns})


@dataclass(frozen=True)
class FeatureGroups:
    """The mapping of `columns` to features. A column in none of the `groups` is one feature."""

    columns: tuple[str, ...]
    groups: Mapping[str, OneHotGroup | JointGroup] = field(default_factory=dict)

    @cached_property
    def feature_by_column(self) -> dict[str, str]:
        """The feature name of each column."""
        grouped = {column: name for name, group in self.groups.items() for column in group.columns}
        return {column: grouped.get(column, column) for column in self.columns}

    @cached_property
    def columns_by_feature(self) -> dict[str, tuple[str, ...]]:
        """The column names of each feature."""
        names = dict.fromkeys(self.feature_by_column.values())
        return {
            name: self.groups[name].columns if name in self.groups else (name,) for name in names
        }

    def resolve_features(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the unique features that `names`, of columns or of features, refer to."""
        return tuple(dict.fromkeys(self.feature_by_column.get(name, name) for name in names))

    def select_features(self, names: Sequence[str]) -> FeatureGroups:
        selected_features = set(self.resolve_features(names))
        columns = tuple(
            column
            for column, feature in self.feature_by_column.items()
            if feature in selected_features
        )
        return FeatureGroups(
            columns,
            {name: group for name, group in self.groups.items() if name in selected_features},
        )

    def to_feature_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with one column per feature."""
        if not self.groups:
            return frame
        group_levels = {
            name: pd.Series(group.compute_levels(frame), frame.index, name=name)
            for name, group in self.groups.items()
        }
        return pd.DataFrame(
            {
                name: group_levels[name] if name in group_levels else frame[name]
                for name in self.columns_by_feature
            },
            copy=False,
        )

    def expand_to_columns(
        self, name: str, values: pd.Series, reference: pd.DataFrame
    ) -> pd.DataFrame:
        """Return the columns that encode `values` of a feature, in the dtypes of `reference`."""
        if name in self.groups:
            return self.groups[name].expand_to_columns(values, reference)
        return values.reset_index(drop=True).to_frame(name)

    def get_json_values(self, name: str, frame: pd.DataFrame) -> list[Any]:
        """Return each row's value of a feature: a JSON scalar, or a dict for a `JointGroup`."""
        group = self.groups.get(name)
        if isinstance(group, JointGroup):
            columns = [map(to_json_scalar, frame[column].array) for column in group.columns]
            return [
                dict(zip(group.columns, row, strict=True)) for row in zip(*columns, strict=True)
            ]
        values = frame[name].array if group is None else group.compute_levels(frame)
        return list(map(to_json_scalar, values))

    def build_feature_schema(self, table: pd.DataFrame, schema: Schema) -> dict[str, Column]:
        """Return the schema of the features, from their `table` and the `schema` of the columns."""
        grouped = {name: infer_column(table[name], "category") for name in self.groups}
        return {name: grouped.get(name) or schema[name] for name in self.columns_by_feature}


def find_feature_groups(
    frame: pd.DataFrame, schema: Schema, groups: Mapping[str, Sequence[str]]
) -> FeatureGroups:
    """Return the user's `groups`, and the one-hot groups detected among the other columns.

    A group of one column only excludes that column from detection.
    """
    _check_groups(groups, schema)
    feature_groups: dict[str, OneHotGroup | JointGroup] = {}
    for name, columns in groups.items():
        if len(columns) == 1:
            continue
        if _is_one_hot(frame, schema, columns):
            feature_groups[name] = _build_one_hot_group(frame, columns)
        else:
            feature_groups[name] = _build_joint_group(frame, schema, name, columns)

    grouped_columns = {column for columns in groups.values() for column in columns}
    indicator_columns = [
        name
        for name in schema
        if name not in grouped_columns and _is_indicator_column(frame[name], schema[name])
    ]
    for columns in _find_one_hot_columns(frame[indicator_columns], list(schema)):
        name = _get_common_prefix(columns).strip("_=:. [-") or f"{columns[0]} to {columns[-1]}"
        while name in schema or name in feature_groups:
            name += " group"
        feature_groups[name] = _build_one_hot_group(frame, columns)
    return FeatureGroups(tuple(schema), feature_groups)


def _check_groups(groups: Mapping[str, Sequence[str]], schema: Schema) -> None:
    group_by_column: dict[str, str] = {}
    for name, columns in groups.items():
        check_choices("column", columns, schema)
        if not columns:
            raise XaiCausalError(f"The group {name!r} must have at least 1 column, got 0.")
        if name in schema and name not in columns:
            raise XaiCausalError(f"The group {name!r} must not be named after a column outside it.")
        for column in columns:
            first_group = group_by_column.setdefault(column, name)
            if first_group != name:
                raise XaiCausalError(f"{column!r} is in both {first_group!r} and {name!r}.")


def _build_joint_group(
    frame: pd.DataFrame, schema: Schema, group_name: str, columns: Sequence[str]
) -> JointGroup:
    binned_columns = [schema[name] for name in columns if schema[name].is_usable]
    binned_columns = binned_columns[:MAX_JOINT_COLUMNS]
    if not binned_columns:
        raise XaiCausalError(f"The group {group_name!r} holds only ids, text or constants.")
    bin_count = 3 if len(binned_columns) <= 2 else 2
    bins = [build_quantile_bins(column, frame[column.name], bin_count) for column in binned_columns]
    return JointGroup(tuple(columns), tuple(bins))


def _find_one_hot_columns(indicators: pd.DataFrame, column_order: list[str]) -> Iterator[list[str]]:
    """Yield sets of mutually exclusive indicators that share a prefix or are adjacent."""
    matrix = _to_indicator_matrix(indicators, list(indicators)).astype(np.float32)
    overlap_counts = pd.DataFrame(matrix.T @ matrix, indicators.columns, indicators.columns)
    row_count = len(indicators)

    def compute_expected_overlap(columns: list[str]) -> float:
        """Return the overlap expected under independence, or -1 if any two columns overlap.

        The result is infinite if every row has exactly one indicator set.
        """
        counts = overlap_counts.loc[columns, columns].to_numpy()
        total = float(counts.trace())
        if counts.sum() > total or len(columns) < 2:
            return -1
        return np.inf if total == row_count else (total**2 - (counts**2).sum()) / 2 / row_count

    ungrouped = list(indicators)
    prefixes = {name[: match.end()] for name in ungrouped for match in _SEPARATOR.finditer(name)}
    prefix_groups = []
    for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix)):
        columns = [name for name in ungrouped if name.startswith(prefix)]
        if compute_expected_overlap(columns) >= 0:
            prefix_groups.append(columns)
            ungrouped = [name for name in ungrouped if name not in columns]
    # Rare levels give no evidence, but one significant group shows that the table was encoded.
    overlaps = map(compute_expected_overlap, prefix_groups)
    if any(overlap >= MIN_EXPECTED_OVERLAP_WITH_PREFIX for overlap in overlaps):
        yield from prefix_groups

    runs: list[list[str]] = []
    for name in ungrouped:
        is_adjacent = runs and column_order.index(name) == column_order.index(runs[-1][-1]) + 1
        if is_adjacent and compute_expected_overlap([*runs[-1], name]) >= 0:
            runs[-1].append(name)
        else:
            runs.append([name])
    for run in runs:
        # Two indicators, such as male and pregnant, can be exclusive without being one feature.
        min_overlap = MIN_EXPECTED_OVERLAP_WITHOUT_PREFIX if len(run) > 2 else np.inf
        if compute_expected_overlap(run) >= min_overlap:
            yield run


def _build_one_hot_group(frame: pd.DataFrame, columns: Sequence[str]) -> OneHotGroup:
    prefix = _get_common_prefix(columns)
    levels = tuple(name.removeprefix(prefix) or name for name in columns)
    dropped_level = None
    if not _to_indicator_matrix(frame, columns).any(axis=1).all():
        dropped_level = "none of these" if "other" in map(str.lower, levels) else "other"
    return OneHotGroup(tuple(columns), levels, dropped_level)


def _get_sort_key(values: pd.Series) -> pd.Series:
    return values.astype(str) if values.dtype.kind == "O" else values


def _get_common_prefix(columns: Sequence[str]) -> str:
    prefix = commonprefix(list(columns))  # noqa: RUF071 (these are not paths)
    return prefix[: max((match.end() for match in _SEPARATOR.finditer(prefix)), default=0)]


def _is_one_hot(frame: pd.DataFrame, schema: Schema, columns: Sequence[str]) -> bool:
    are_indicators = all(_is_indicator_column(frame[name], schema[name]) for name in columns)
    return are_indicators and _to_indicator_matrix(frame, columns).sum(axis=1).max() <= 1


def _is_indicator_column(values: pd.Series, column: Column) -> bool:
    if column.has_missing or values.dtype.kind not in "biuf":
        return False
    return column.kind == "boolean" or (column.kind == "constant" and values.iloc[0] == 0)


def _to_indicator_matrix(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    indicators = [to_float_array(frame[name]) == 1 for name in columns]
    return np.array(indicators, dtype=bool).reshape(len(columns), len(frame)).T
