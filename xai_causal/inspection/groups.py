"""Partitions rows by one feature: one group per level, or per quantile bin of an ordered column."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import Column
from xai_causal.inspection.measured_rows import MeasuredRows
from xai_causal.rendering.phrases import PhraseFormatter


class RowGroup(NamedTuple):
    value: object  # a level, the bounds of a bin, or None for missing values
    label: str
    row_mask: np.ndarray


def partition_by_feature(
    measured: MeasuredRows, name: str, phrases: PhraseFormatter, bin_count: int
) -> list[RowGroup]:
    """Partition the sampled rows. An id or free text gives no groups."""
    column = measured.pipeline.space.schema[name]
    if not column.is_usable:
        return []
    return partition_rows(column, measured.feature_table[name], phrases, bin_count)


def partition_rows(
    column: Column, values: pd.Series, phrases: PhraseFormatter, bin_count: int
) -> list[RowGroup]:
    """Return the groups with at least `MIN_DISCLOSURE_COUNT` rows, in the order of their values."""
    encoded_values = column.encode_values(values)
    is_present = ~np.isnan(encoded_values) & (column.is_ordered | (encoded_values >= 0))
    present_values = encoded_values[is_present]
    disclosable = DisclosableValues(column, present_values)
    upper_edges = np.unique(present_values)
    if column.is_ordered and len(upper_edges) > bin_count:
        cuts = _compute_cuts(present_values, bin_count)
        upper_edges = np.unique(disclosable.round_nearest(cuts))

    bin_indices = np.where(is_present, upper_edges.searchsorted(encoded_values), -1)
    bin_sizes = np.bincount(bin_indices + 1)[1:]
    groups = []
    for bin_index in np.flatnonzero(bin_sizes >= MIN_DISCLOSURE_COUNT):
        row_mask = bin_indices == bin_index
        bin_values = encoded_values[row_mask]
        lower_bound, upper_bound = disclosable.find_bounds(bin_values.min(), bin_values.max())
        if bin_index and lower_bound == upper_edges[bin_index - 1] and column.is_integer:
            lower_bound += 1  # the cut itself belongs to the previous bin
        low = column.decode_value(lower_bound)
        high = column.decode_value(upper_bound)
        value = low if low == high else (low, high)
        groups.append(RowGroup(value, format_interval(phrases, column, low, high), row_mask))

    is_missing = values.isna().to_numpy()
    if is_missing.sum() >= MIN_DISCLOSURE_COUNT:
        groups.append(RowGroup(None, phrases.format_value(column.name, None), is_missing))
    return groups


def _compute_cuts(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the upper edge of each bin but the last, which is unbounded."""
    edges = compute_quantile_cuts(values, bin_count, method="lower", include_max=True)
    if len(edges) <= bin_count // 2:  # one value dominates, so the other values get their own bins
        other_values = values[values != np.median(values)]
        other_edges = compute_quantile_cuts(
            other_values, bin_count // 2, method="lower", include_max=True
        )
        edges = np.union1d(edges, other_edges)
    return edges[:-1]


def format_interval(phrases: PhraseFormatter, column: Column, low: object, high: object) -> str:
    """Format an interval. Float bounds are rounded to about a hundredth of its width."""
    if isinstance(low, float) and isinstance(high, float) and low < high:
        decimals = max(0, 2 - math.floor(math.log10(high - low)))
        low = round(low, decimals)
        high = round(high, decimals)
    low_text = phrases.format_value(column.name, low)
    high_text = phrases.format_value(column.name, high)
    return low_text if low_text == high_text else phrases.messages.span(low_text, high_text)
