"""Infer equivalences between features, and implications between their levels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal._utils.types import Scalar
from xai_causal.constraints.equivalence import encode_partition, find_equivalent_columns
from xai_causal.constraints.kinds import (
    Constraint,
    EncodedColumns,
    EquivalenceConstraint,
    FeatureLevel,
    ImplicationConstraint,
    is_equal_or_both_nan,
)
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import Column, Schema

MAX_TOTAL_LEVELS = 3000  # All features share this limit, since every pair of levels is counted.
MAX_DISCRETE_VALUES = 24  # Of a numeric feature with more values, only the mode is a level.
MIN_SUPPORT_ROWS = 10  # This many rows on each side match by chance less than once in 100,000.
MAX_BICONDITIONAL_VIOLATION_RATE = 0.02  # Of the rows with a level or without, whichever are fewer.
MAX_IMPLICATION_VIOLATION_RATE = 0.002  # Of the rows that have the antecedent.
MIN_EXPECTED_VIOLATIONS = 32  # Under independence.
# In the null model of a mere association, the antecedent divides the odds of a violation by this.
NULL_ODDS_RATIO = 20
MIN_NULL_VIOLATIONS = 4  # Under that model, for each observed violation.


@dataclass(frozen=True)
class _LevelCounts:
    """The frequent levels of all features, and how often each pair occurs in one row."""

    levels: list[tuple[str, float]]  # Each feature name and encoded value.
    indicators: np.ndarray  # (levels, rows)
    joint_counts: np.ndarray  # (levels, levels)
    is_cross_feature: np.ndarray  # (levels, levels): whether the levels' features differ

    def decode_levels(self, indices: list[int], schema: Schema) -> tuple[FeatureLevel, ...]:
        levels = (self.levels[index] for index in indices)
        return tuple((name, schema[name].decode_value(value)) for name, value in levels)


def find_level_constraints(columns: EncodedColumns, schema: Schema) -> Iterator[Constraint]:
    """Yield the levels that occur only together, then the implications."""
    max_levels = max(4, MAX_TOTAL_LEVELS // len(columns))
    levels = [
        (name, value)
        for name, values in columns.items()
        for value in _get_frequent_values(values, schema[name])[:max_levels]
    ]
    if not levels:
        return
    counts = _count_levels(levels, columns)

    is_representative = np.ones(len(levels), dtype=bool)
    for group in _find_biconditional_groups(counts):
        is_representative[group[1:]] = False
        is_outside_group = ~counts.indicators[group].any(axis=0)
        names = [levels[index][0] for index in group]
        otherwise = tuple(
            _get_typical_value(columns[name][is_outside_group], schema[name]) for name in names
        )
        yield ImplicationConstraint(counts.decode_levels(group, schema), otherwise)

    # Missing values take part only in biconditionals, where they mark an absent object.
    is_eligible = is_representative & ~np.isnan([value for _, value in levels])
    for antecedent, consequents in _find_implications(counts, is_eligible).items():
        yield ImplicationConstraint(counts.decode_levels([antecedent, *consequents], schema))


def find_equivalence_constraints(
    columns: EncodedColumns, schema: Schema
) -> Iterator[EquivalenceConstraint]:
    """Yield the features that are in one-to-one correspondence, unless both are ordered."""
    partitions = {name: encode_partition(values) for name, values in columns.items()}
    for name, representative in find_equivalent_columns(partitions).items():
        if name == representative:
            continue
        if schema[representative].is_ordered and schema[name].is_ordered:
            continue
        _, first_rows, counts = np.unique(columns[name], return_index=True, return_counts=True)
        # The most frequent value and the first row of each value match trivially.
        support = counts.sum() - counts.max(initial=0) - len(counts)
        pairs = np.column_stack([columns[representative], columns[name]])[first_rows]
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        if support >= MIN_SUPPORT_ROWS and len(pairs) > 1:
            yield EquivalenceConstraint((representative, name), tuple(map(tuple, pairs.tolist())))


def _count_levels(levels: list[tuple[str, float]], columns: EncodedColumns) -> _LevelCounts:
    indicators = np.array(
        [is_equal_or_both_nan(columns[name], value) for name, value in levels], dtype=np.float32
    )
    index_by_name = {name: index for index, name in enumerate(columns)}
    feature_indices = np.array([index_by_name[name] for name, _ in levels])
    return _LevelCounts(
        levels=levels,
        indicators=indicators,
        joint_counts=indicators @ indicators.T,
        is_cross_feature=feature_indices != feature_indices[:, None],
    )


def _find_biconditional_groups(counts: _LevelCounts) -> Iterator[list[int]]:
    """Yield groups of level indices that occur on nearly the same rows as the group's first."""
    row_count = counts.indicators.shape[1]
    level_counts = counts.joint_counts.diagonal()
    support = np.minimum(level_counts, row_count - level_counts)
    violation_counts = level_counts + level_counts[:, None] - 2 * counts.joint_counts
    is_biconditional = (
        counts.is_cross_feature
        & (violation_counts <= MAX_BICONDITIONAL_VIOLATION_RATE * support)
        & (support >= MIN_SUPPORT_ROWS)
    )
    is_available = np.ones(len(level_counts), dtype=bool)
    for index in np.flatnonzero(is_biconditional.any(axis=1)).tolist():
        members = np.flatnonzero(is_biconditional[index] & is_available).tolist()
        if is_available[index] and members:
            is_available[members] = False
            yield [index, *members]


def _find_implications(counts: _LevelCounts, is_eligible: np.ndarray) -> dict[int, list[int]]:
    """Map the index of each eligible level to those of the eligible levels that it implies."""
    row_count = counts.indicators.shape[1]
    level_counts = counts.joint_counts.diagonal()
    violation_counts = level_counts[:, None] - counts.joint_counts
    absent_counts = row_count - level_counts
    expected_violations = np.outer(level_counts, absent_counts / row_count)
    null_rates = absent_counts / (absent_counts + NULL_ODDS_RATIO * level_counts)
    null_violations = np.outer(level_counts, null_rates)
    implies = (
        counts.is_cross_feature
        & np.outer(is_eligible, is_eligible)
        & (violation_counts <= MAX_IMPLICATION_VIOLATION_RATE * level_counts[:, None])
        & (expected_violations >= MIN_EXPECTED_VIOLATIONS)
        & (null_violations >= MIN_NULL_VIOLATIONS * np.maximum(1, violation_counts))
    )
    consequents = defaultdict(list)
    for antecedent, consequent in np.argwhere(implies).tolist():
        consequents[antecedent].append(consequent)
    return consequents


def _get_frequent_values(encoded_values: np.ndarray, column: Column) -> list[float]:
    """Return the encoded values that count as levels, most frequent first."""
    values, counts = np.unique(encoded_values, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    frequent = values[order[counts[order] >= MIN_SUPPORT_ROWS]]
    is_missing = np.isnan(frequent)
    if column.kind == "date":
        return frequent[is_missing].tolist()
    if column.is_ordered and len(values) > MAX_DISCRETE_VALUES:
        is_mode = np.arange(len(frequent)) == 0
        return frequent[is_mode | is_missing].tolist()
    return frequent.tolist()


def _get_typical_value(encoded_values: np.ndarray, column: Column) -> Scalar:
    """Return the disclosable median or mode, or None if there is none."""
    values, counts = np.unique(encoded_values[~np.isnan(encoded_values)], return_counts=True)
    if not len(values) or column.kind == "date":
        return None
    if column.is_ordered and not column.levels:
        median = values[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
        disclosable_median = DisclosableValues(column, encoded_values).round_nearest(median)
        return column.decode_value(float(disclosable_median))
    if counts.max() < MIN_DISCLOSURE_COUNT:
        return None
    return column.decode_value(values[counts.argmax()])
