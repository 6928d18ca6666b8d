"""Pearson's r between the levels of two columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from xai_causal.data.bins import Bins
from xai_causal.data.schema import Column

type CorrelationTable = tuple[tuple[float, ...], ...]
_DECIMALS = 6


class LevelCorrelations:
    """Computes correlations over the labeled rows of a frame, encoding each column on first use."""

    def __init__(
        self,
        frame: pd.DataFrame,
        bins: Mapping[str, Bins],
        target: str,
        codes: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._frame = frame
        self._bins = bins
        self._target = target
        self._codes = dict(codes or {})
        self._labeled_rows: np.ndarray | slice = slice(None)
        if target in frame and frame[target].hasnans:
            self._labeled_rows = frame[target].notna().to_numpy()

    def compute_table(self, source: str, target: str) -> CorrelationTable:
        """Return r for each pair of levels, with shape (source levels, target levels)."""
        source_codes = self._get_codes(source)
        row_count = len(source_codes)
        height = len(self._bins[source].names) + 1
        source_rates = np.bincount(source_codes, minlength=height)[:, None] / row_count
        if target == self._target and not self._bins[target].values:
            outcome = Column(target, "number").to_float_array(self._frame[target])
            outcome = outcome[self._labeled_rows]
            outcome = outcome / (np.abs(outcome).max() or 1)
            sums = np.bincount(source_codes, weights=outcome - outcome.mean(), minlength=height)
            covariance = sums[:, None] / row_count
            target_variance = outcome.var()
        else:
            width = len(self._bins[target].names) + 1
            cell_indices = source_codes * width + self._get_codes(target)
            counts = np.bincount(cell_indices, minlength=height * width).reshape(height, width)
            joint_rates = counts[:, 1:] / row_count
            target_rates = joint_rates.sum(0)
            covariance = joint_rates - source_rates * target_rates
            target_variance = target_rates * (1 - target_rates)
        scale = np.sqrt(np.abs(source_rates * (1 - source_rates) * target_variance))
        correlation = np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0)
        rounded = correlation[1:].round(_DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
        return tuple(map(tuple, rounded.tolist()))

    def _get_codes(self, column: str) -> np.ndarray:
        """Return each row's level index plus 1, or 0 for a value that has no level."""
        if column not in self._codes:
            codes = self._bins[column].encode_values(self._frame[column])[self._labeled_rows]
            self._codes[column] = codes.astype(np.int16)
        return self._codes[column].astype(np.intp) + 1
