"""Discretization of columns: one bin per value, quantile bins, or entropy-based intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal.data.conversion import look_up_indices
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import Column, ColumnKind
from xai_causal.errors import XaiCausalError

MAX_SPLIT_DEPTH = 2
MIN_GAIN = 0.005  # bits
MIN_BIN_ROWS = 25
MAX_LEVELS = 24
_MAX_CANDIDATE_CUTS = 2_000


@dataclass(frozen=True)
class Bins:
    """The bins of one column, in this order: `values`, other values if `pooled`, and missing.

    A column with neither `values` nor `pooled` has right-closed intervals that end at `cuts`.
    Cuts of a date are in days since 1970.
    """

    column: str
    kind: ColumnKind
    values: tuple[Any, ...] = ()
    pooled: bool = False  # rare values share one bin, since each could identify a person
    cuts: tuple[float, ...] = ()
    missing: bool = False
    date_format: str | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = (
            self._format_value_names() if self.values or self.pooled else self._format_range_names()
        )
        return (*names, f"{self.column} is missing") if self.missing else tuple(names)

    def encode_values(self, values: pd.Series) -> np.ndarray:
        """Return each value's index in `names`, or -1 if it has no bin."""
        missing_code = len(self.names) - 1 if self.missing else -1
        if self.values or self.pooled:
            other_code = len(self.values) if self.pooled else -1
            return look_up_indices(
                values, self._index_by_value, missing=missing_code, other=other_code
            )
        column = Column(self.column, self.kind, date_format=self.date_format)
        float_values = column.to_float_array(values)
        return np.where(
            np.isnan(float_values), missing_code, np.searchsorted(self.cuts, float_values)
        )

    @cached_property
    def _index_by_value(self) -> dict[Any, int]:
        return {value: index for index, value in enumerate(self.values)}

    def _format_value_names(self) -> list[str]:
        labels = [
            str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            for value in self.values
        ]
        if len(set(labels)) < len(labels):  # such as 1 beside "1"
            labels = [repr(value) for value in self.values]
        names = [f"{self.column}={value}" for value in labels]
        return [*names, f"{self.column} is rare"] if self.pooled else names

    def _format_range_names(self) -> list[str]:
        if not self.cuts:
            return [f"{self.column} is given" if self.missing else self.column]
        bounds = (
            _format_date_cuts(self.cuts) if self.kind == "date" else _format_numeric_cuts(self.cuts)
        )
        inner_names = [f"{low}<{self.column}<={high}" for low, high in pairwise(bounds)]
        return [f"{self.column}<={bounds[0]}", *inner_names, f"{self.column}>{bounds[-1]}"]


def compute_quantile_cuts(
    values: np.ndarray,
    bin_count: int,
    *,
    method: Literal["linear", "lower", "nearest"] = "linear",
    include_min: bool = False,
    include_max: bool = False,
    unique: bool = True,
) -> np.ndarray:
    """Return the ascending cuts that divide `values` into `bin_count` equal-frequency bins.

    NaN is ignored, and `method` is that of `numpy.quantile`. The minimum and the maximum are cuts
    only on request. With `unique=False`, tied quantiles are repeated.
    """
    first_index = 0 if include_min else 1
    last_index = bin_count if include_max else bin_count - 1
    probabilities = np.arange(first_index, last_index + 1) / bin_count
    cuts = np.nanquantile(values, probabilities, method=method)
    return np.unique(cuts) if unique else cuts


def build_outcome_bins(outcome: Column) -> Bins:
    """Return one bin per class of `outcome`, or a single bin if it is numeric."""
    return Bins(outcome.name, outcome.kind, () if outcome.is_ordered else outcome.levels)


def build_value_bins(column: Column, *, max_levels: int = MAX_LEVELS) -> Bins:
    """Return one bin per frequent level and one for the rest, up to `max_levels` in total."""
    level_count = len(column.levels)
    max_frequent_count = max_levels if level_count <= max_levels else max_levels - 1
    min_row_count = max(MIN_DISCLOSURE_COUNT, min(MIN_BIN_ROWS, sum(column.counts) / 100))
    levels = column.get_frequent_levels(max_frequent_count, min_count=min_row_count)
    if len(levels) < 2:
        levels = column.get_disclosable_levels(2)
    if level_count <= max(3, len(levels) + 1):  # pooling a single level would save no bin
        levels = column.get_disclosable_levels()
    is_pooled = len(levels) < level_count
    return Bins(column.name, column.kind, levels, pooled=is_pooled, missing=column.has_missing)


def build_supervised_bins(column: Column, float_values: np.ndarray, classes: np.ndarray) -> Bins:
    """Return intervals that maximize the information gain about `classes`.

    If no cut gains at least `MIN_GAIN`, the cuts are quantiles.
    """
    is_present = ~np.isnan(float_values)
    order = np.argsort(float_values[is_present])
    sorted_values = float_values[is_present][order]
    sorted_classes = classes[is_present][order]

    # Candidate cuts lie between distinct values, and divide the sorted rows into segments.
    boundaries = np.flatnonzero(sorted_values[1:] > sorted_values[:-1]) + 1
    boundaries = boundaries[:: len(boundaries) // _MAX_CANDIDATE_CUTS + 1]
    segment_sizes = np.diff(boundaries, prepend=0, append=len(sorted_values))
    segment_indices = np.repeat(np.arange(len(segment_sizes)), segment_sizes)
    class_count = int(classes.max()) + 1
    class_counts = np.bincount(
        segment_indices * class_count + sorted_classes, minlength=len(segment_sizes) * class_count
    ).reshape(-1, class_count)

    splits = _find_entropy_splits(class_counts, MAX_SPLIT_DEPTH)
    if not splits:
        splits = _find_quantile_splits(boundaries, len(sorted_values))
    disclosable = DisclosableValues(column, sorted_values)
    cuts = np.unique(
        [
            disclosable.find_cut(sorted_values[index - 1], sorted_values[index])
            for index in boundaries[splits]
        ]
    )
    cuts = cuts[cuts < sorted_values.max(initial=-np.inf)]
    return _build_bins_from_cuts(column, tuple(cuts.tolist()))


def build_quantile_bins(column: Column, values: pd.Series, bin_count: int) -> Bins:
    """Return up to `bin_count` bins of about equal frequency."""
    if not column.is_ordered:
        return build_value_bins(column, max_levels=bin_count)
    float_values = column.to_float_array(values)
    quantiles = compute_quantile_cuts(float_values, bin_count, method="lower")
    cuts = np.unique(DisclosableValues(column, float_values).round_nearest(quantiles))
    return _build_bins_from_cuts(column, tuple(cuts[~np.isnan(cuts)].tolist()))


def build_user_bins(column: Column, cuts: Sequence[Any]) -> Bins:
    """Return the intervals between the user's `cuts`."""
    if not column.is_ordered:
        raise XaiCausalError(f"Column {column.name!r} cannot be cut: its kind is {column.kind}.")
    cut_values = Column(column.name, column.kind).to_float_array(pd.Series(cuts))
    if not len(cut_values) or not np.isfinite(cut_values).all():
        raise XaiCausalError(
            f"The cuts of {column.name!r} must be one or more finite {column.kind}s, got {cuts!r}."
        )
    cut_values = np.unique(cut_values)
    if len(cut_values) >= MAX_LEVELS:
        raise XaiCausalError(
            f"{column.name!r} has too many cuts: {len(cut_values)}. The limit is {MAX_LEVELS - 1}."
        )
    return _build_bins_from_cuts(column, tuple(cut_values.tolist()))


def _build_bins_from_cuts(column: Column, cuts: tuple[float, ...]) -> Bins:
    return Bins(
        column.name,
        column.kind,
        cuts=cuts,
        missing=column.has_missing,
        date_format=column.date_format,
    )


def compute_total_entropy(counts: np.ndarray) -> np.ndarray:
    """Return entropy in bits times the row count, from class `counts` along the last axis."""
    totals = counts.sum(-1)
    return totals * np.log2(totals.clip(1)) - (counts * np.log2(counts.clip(1))).sum(-1)


def _find_entropy_splits(counts: np.ndarray, depth: int) -> list[int]:
    """Return the indices of the segments after which to split. `counts` is (segments, classes)."""
    if depth == 0 or len(counts) < 2:
        return []
    total_counts = counts.sum(0)
    left_counts = counts.cumsum(0)[:-1]
    gains = (
        compute_total_entropy(total_counts)
        - compute_total_entropy(left_counts)
        - compute_total_entropy(total_counts - left_counts)
    ) / total_counts.sum()
    gains[
        np.minimum(left_counts.sum(1), total_counts.sum() - left_counts.sum(1)) < MIN_BIN_ROWS
    ] = 0
    best_index = int(gains.argmax())
    if gains[best_index] < MIN_GAIN:
        return []
    left_splits = _find_entropy_splits(counts[: best_index + 1], depth - 1)
    right_splits = _find_entropy_splits(counts[best_index + 1 :], depth - 1)
    return [*left_splits, best_index, *(best_index + 1 + split for split in right_splits)]


def _find_quantile_splits(boundaries: np.ndarray, row_count: int) -> list[int]:
    """Return the indices of the `boundaries` nearest to the terciles, or to the median."""
    if not len(boundaries):
        return []
    fractions = (1 / 3, 2 / 3) if row_count >= 3 * MIN_BIN_ROWS else (1 / 2,)
    return sorted(
        {int(np.abs(boundaries - fraction * row_count).argmin()) for fraction in fractions}
    )


def _format_numeric_cuts(cuts: Sequence[float]) -> list[str]:
    for digits in (6, 10, 17):
        labels = [f"{cut:.{max(digits, len(f'{cut:.0f}') + 1)}g}" for cut in cuts]
        if len(set(labels)) == len(cuts):
            break
    return labels


def _format_date_cuts(cuts: Sequence[float]) -> list[str]:
    timestamps = (np.array(cuts) * 86_400e6).astype("datetime64[us]")
    for unit in ("D", "s", "us"):
        labels = timestamps.astype(f"datetime64[{unit}]").astype(str).tolist()
        if len(set(labels)) == len(cuts):
            break
    return labels
