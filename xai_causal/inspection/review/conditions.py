"""Conditions on single features, and the histograms that evaluate all of them at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal._utils.types import JsonObject
from xai_causal.data.bins import MAX_LEVELS, compute_quantile_cuts
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import Column

QUANTILE_BIN_COUNT = 10


class Condition(NamedTuple):
    """A predicate on one feature. Bounds are values as `Column.encode_values` returns them."""

    column: Column
    operator: Literal["equals", "differs", "interval", "missing", "unseen"]
    low: float = -np.inf  # exclusive
    high: float = np.inf  # inclusive; the value of "equals" and "differs"

    def select_rows(self, encoded_values: np.ndarray) -> np.ndarray:
        match self.operator:
            case "equals":
                return encoded_values == self.high
            case "differs":
                return encoded_values != self.high
            case "interval":
                return (encoded_values > self.low) & (encoded_values <= self.high)
            case "missing":
                return np.isnan(encoded_values)
            case "unseen":
                return encoded_values < 0

    def to_dict(self) -> JsonObject:
        record: JsonObject = {"fact": self.column.name, "operator": self.operator}
        high_key = "at_most" if self.operator == "interval" else "value"
        for key, bound in (("above", self.low), (high_key, self.high)):
            if np.isfinite(bound):
                record[key] = self.column.decode_value(bound)
        return record


class _BinRange(NamedTuple):
    """The bins from `start` to `stop` (exclusive). "differs" selects the rows outside them."""

    condition: Condition
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class ConditionIndex:
    """The rows as bins, which are numbered across all features. Other arrays are (conditions,)."""

    bin_indices: np.ndarray  # (rows, features)
    bin_count: int
    conditions: list[Condition]
    feature_indices: np.ndarray  # ascending
    starts: np.ndarray
    stops: np.ndarray
    is_negated: np.ndarray

    def sum_by_condition(self, row_indices: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """Return the sum of `values`, or else the count, of the given rows in each condition."""
        bins = self.bin_indices[row_indices]
        weights = None if values is None else values[row_indices].repeat(bins.shape[1])
        histogram = np.bincount(bins.ravel(), weights, minlength=self.bin_count)
        cumulative = np.append(0, histogram.cumsum())
        sums = cumulative[self.stops] - cumulative[self.starts]
        total = len(row_indices) if values is None else values[row_indices].sum()
        return np.where(self.is_negated, total - sums, sums)

    def filter_rows(self, row_indices: np.ndarray, condition_index: int) -> np.ndarray:
        """Return those of `row_indices` that satisfy one condition."""
        bins = self.bin_indices[row_indices, self.feature_indices[condition_index]]
        is_inside = (bins >= self.starts[condition_index]) & (bins < self.stops[condition_index])
        return row_indices[is_inside != self.is_negated[condition_index]]


def build_condition_index(columns: Sequence[Column], matrix: np.ndarray) -> ConditionIndex:
    """Index the encoded `matrix`, (rows, columns). No condition shows a rare value."""
    bin_indices = np.empty(matrix.shape, dtype=np.intp)
    conditions = []
    records = []
    offset = 0
    for feature_index, (column, values) in enumerate(zip(columns, matrix.T, strict=True)):
        bin_feature = _bin_ordered_feature if column.is_ordered else _bin_categorical_feature
        codes, missing_code, bin_ranges = bin_feature(column, values)
        bin_indices[:, feature_index] = offset + np.where(np.isnan(values), missing_code, codes)
        if np.isnan(values).any():
            missing = Condition(column, "missing")
            bin_ranges.append(_BinRange(missing, missing_code, missing_code + 1))
        for condition, start, stop in bin_ranges:
            conditions.append(condition)
            records.append((feature_index, offset + start, offset + stop))
        offset += missing_code + 1
    feature_indices, starts, stops = np.array(records, dtype=int).reshape(-1, 3).T
    return ConditionIndex(
        bin_indices=bin_indices,
        bin_count=offset,
        conditions=conditions,
        feature_indices=feature_indices,
        starts=starts,
        stops=stops,
        is_negated=np.array([condition.operator == "differs" for condition in conditions], bool),
    )


def _bin_ordered_feature(
    column: Column, values: np.ndarray
) -> tuple[np.ndarray, int, list[_BinRange]]:
    """Return each row's bin, the number of bins, and every interval between two cuts."""
    present_values = values[~np.isnan(values)]
    if len(present_values) < MIN_DISCLOSURE_COUNT:
        return np.zeros(len(values), int), 1, []
    candidates = np.unique(present_values)
    if len(candidates) > QUANTILE_BIN_COUNT:
        candidates = compute_quantile_cuts(present_values, QUANTILE_BIN_COUNT, method="lower")
    cuts = np.unique(DisclosableValues(column, present_values).round_nearest(candidates))
    cuts = cuts[cuts < present_values.max()]
    bin_ranges = list(_iter_intervals(column, cuts, np.unique(present_values)))
    return cuts.searchsorted(values), len(cuts) + 1, bin_ranges


def _iter_intervals(
    column: Column, cuts: np.ndarray, unique_values: np.ndarray
) -> Iterator[_BinRange]:
    edges = [-np.inf, *cuts.tolist(), np.inf]
    value_counts = unique_values.searchsorted(edges, side="right").tolist()
    disclosable_levels = column.get_disclosable_levels()
    for start, stop in combinations(range(len(edges)), 2):
        value_count = value_counts[stop] - value_counts[start]
        if not 0 < value_count < len(unique_values):
            continue
        condition = Condition(column, "interval", edges[start], edges[stop])
        value = float(unique_values[value_counts[start]])
        if value_count == 1 and (value == edges[stop] or value in disclosable_levels):
            condition = Condition(column, "equals", high=value)
        yield _BinRange(condition, start, stop)


def _bin_categorical_feature(
    column: Column, values: np.ndarray
) -> tuple[np.ndarray, int, list[_BinRange]]:
    """Return each row's bin, the number of bins, and the conditions on the frequent levels."""
    codes = np.nan_to_num(values, nan=-1).astype(int) + 1  # bin 0 holds the unseen levels
    counts = np.bincount(codes[~np.isnan(values)], minlength=len(column.levels) + 1)
    frequent_codes = np.argsort(-counts[1:], kind="stable")[:MAX_LEVELS] + 1
    bin_ranges = [_BinRange(Condition(column, "unseen"), 0, 1)] if counts[0] else []
    for code in frequent_codes[counts[frequent_codes] >= MIN_DISCLOSURE_COUNT].tolist():
        bin_ranges.append(_BinRange(Condition(column, "equals", high=code - 1), code, code + 1))
    if np.count_nonzero(counts) > 2:
        bin_ranges += [
            _BinRange(condition._replace(operator="differs"), start, stop)
            for condition, start, stop in bin_ranges
            if condition.operator == "equals"
        ]
    return codes, len(counts), bin_ranges
