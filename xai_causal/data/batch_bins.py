"""The bin codes of all features of a batch, computed together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.bins import Bins
from xai_causal.data.row_batch import RowBatch, count_lower_cuts, stack_cuts
from xai_causal.data.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class BinEncoder:
    """The `Bins` of each feature, stacked. Arrays have one entry per feature."""

    has_intervals: np.ndarray
    cuts: np.ndarray  # (features, cuts)
    index_by_value: list[dict[Any, int]]
    other_codes: np.ndarray
    missing_codes: np.ndarray
    # By feature index, intervals of a user's graph that parse values differently from the schema.
    foreign_bins: Mapping[int, Bins]

    def encode_rows(self, rows: RowBatch) -> np.ndarray:
        """Return the codes of `Bins.encode_values`, (rows, features)."""
        value_codes = rows.look_up_levels(self.index_by_value)
        value_codes = np.where(value_codes < 0, self.other_codes, value_codes)
        codes = np.where(self.has_intervals, count_lower_cuts(rows.matrix, self.cuts), value_codes)
        is_missing = np.where(self.has_intervals, np.isnan(rows.matrix), rows.is_missing)
        codes = np.where(is_missing, self.missing_codes, codes)
        for index, bins in self.foreign_bins.items():
            codes[:, index] = bins.encode_values(pd.Series(rows.feature_arrays[bins.column]))
        return codes


def build_bin_encoder(schema: Schema, bins_by_feature: Mapping[str, Bins]) -> BinEncoder:
    """Stack the bins of the features in `schema`. A feature without bins gets the code -1."""
    all_bins = [bins_by_feature.get(name) for name in schema]
    has_intervals = [bool(bins and not (bins.values or bins.pooled)) for bins in all_bins]
    return BinEncoder(
        has_intervals=np.array(has_intervals),
        cuts=stack_cuts([bins.cuts if bins else () for bins in all_bins]),
        index_by_value=[
            {value: index for index, value in enumerate(bins.values if bins else ())}
            for bins in all_bins
        ],
        other_codes=np.array(
            [len(bins.values) if bins and bins.pooled else -1 for bins in all_bins]
        ),
        missing_codes=np.array(
            [len(bins.names) - 1 if bins and bins.missing else -1 for bins in all_bins]
        ),
        foreign_bins={
            index: bins
            for index, (bins, column) in enumerate(zip(all_bins, schema.values(), strict=True))
            if bins and has_intervals[index] and not _has_same_encoding(bins, column)
        },
    )


def _has_same_encoding(bins: Bins, column: Column) -> bool:
    return column.is_ordered and (bins.kind, bins.date_format) == (column.kind, column.date_format)
