"""Disclosure control: which values of a column an output about other rows may show.

A value is rare if fewer than `MIN_DISCLOSURE_COUNT` rows hold it. A rare level is suppressed.
A rare number or date is generalized, as in microaggregation: the sorted rows are split into blocks
of at least that count, and one round value inside each block represents it. The round value differs
from every rare value, unless rare values fill the block at the precision of the column.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal.data.schema import Column

MAX_BLOCK_COUNT = 1_000
MAX_DECIMALS = 15
MAX_EXPONENT = 307  # five times a larger power of ten overflows
SECONDS_PER_DAY = 86_400
DATE_UNITS = ("10Y", "Y", "3M", "M", "D")
TIME_UNITS = ("h", "m", "s")


class DisclosableValues:
    """The values that may be shown of `column`, given its encoded values (NaN for missing)."""

    def __init__(self, column: Column, encoded_values: np.ndarray) -> None:
        self._column = column
        self._sorted = np.sort(encoded_values[~np.isnan(encoded_values)])
        unique_values, row_counts = np.unique(self._sorted, return_counts=True)
        self._common = unique_values[row_counts >= MIN_DISCLOSURE_COUNT]
        self._rare = unique_values[row_counts < MIN_DISCLOSURE_COUNT]

    @cached_property
    def encoded_values(self) -> np.ndarray:
        """The sorted union of the common values and a round value per block without one."""
        block_count = min(MAX_BLOCK_COUNT, len(self._sorted) // MIN_DISCLOSURE_COUNT)
        if self._column.levels or not self._column.is_ordered or not block_count:
            return self._common
        starts = np.arange(block_count + 1) * len(self._sorted) // block_count
        lows = self._sorted[starts[:-1]]
        highs = self._sorted[starts[1:] - 1]
        all_rare = self._common.searchsorted(lows) == self._common.searchsorted(highs, "right")
        return np.union1d(self._common, self._find_roundest(lows[all_rare], highs[all_rare]))

    @cached_property
    def decimals(self) -> int:
        """The number of decimal places that the column's values have."""
        unique_values = np.append(self._common, self._rare)
        exact_counts = (
            count
            for count in range(7)
            if np.allclose(unique_values.round(count), unique_values, rtol=1e-7, atol=0)
        )
        return next(exact_counts, MAX_DECIMALS)

    def round_nearest(self, encoded_values: np.ndarray) -> np.ndarray:
        """Round `encoded_values` to the nearest disclosable value, or to NaN if there is none."""
        if not len(self.encoded_values):
            return np.full(np.shape(encoded_values), np.nan)
        midpoints = self.encoded_values[:-1] / 2 + self.encoded_values[1:] / 2
        return self.encoded_values[midpoints.searchsorted(encoded_values)]

    def find_bounds(self, low: float, high: float) -> tuple[float, float]:
        """Return the narrowest interval with disclosable bounds that contains `low` and `high`.

        The column must have at least `MIN_DISCLOSURE_COUNT` values. Beyond its outermost
        disclosable value, a bound is a round value within the width of the outermost rows.
        """
        below = self.encoded_values[self.encoded_values <= low]
        above = self.encoded_values[self.encoded_values >= high]
        if not len(below):
            limit = low - (self._sorted[MIN_DISCLOSURE_COUNT - 1] - self._sorted[0])
            if self._column.kind == "number" and low >= 0:
                limit = max(limit, 0)
            below = self._find_roundest(np.array([limit]), np.array([low]))
        if not len(above):
            limit = high + (self._sorted[-1] - self._sorted[-MIN_DISCLOSURE_COUNT])
            above = self._find_roundest(np.array([high]), np.array([limit]))
        return float(below[-1]), float(above[0])

    def find_cut(self, low: float, high: float) -> float:
        """Return a cut between the adjacent values `low` and `high` that reveals no rare value.

        If the interval contains none, the result is the nearest disclosable value, or NaN.
        """
        midpoint = min(low / 2 + high / 2, np.nextafter(high, low))
        if low in self._common and high in self._common:
            return float(midpoint)
        roundest = self._find_roundest(np.array([low]), np.array([np.nextafter(high, low)]))[0]
        if roundest not in self._rare:
            return float(roundest)
        nearest = self.round_nearest(roundest)
        if nearest not in self._rare:
            return float(nearest)
        return float(midpoint)  # rare values fill the block, so none of them stands out

    def _find_roundest(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """Return the roundest value in each closed interval, preferring one that is not rare."""
        midpoints = lows / 2 + highs / 2
        roundest = np.full(len(lows), np.nan)
        not_rare = roundest.copy()
        rare = np.append(self._rare, np.nan)
        for candidates in self._generate_candidates(midpoints):
            is_inside = (lows <= candidates) & (candidates <= highs)
            is_rare = rare[self._rare.searchsorted(candidates)] == candidates
            np.copyto(roundest, candidates, where=is_inside & np.isnan(roundest))
            np.copyto(not_rare, candidates, where=is_inside & ~is_rare & np.isnan(not_rare))
            if not np.isnan(not_rare).any():
                break
        roundest = np.where(np.isnan(roundest), midpoints, roundest)
        return np.where(np.isnan(not_rare), roundest, not_rare) + 0.0  # -0.0 becomes 0.0

    def _generate_candidates(self, encoded_values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield `encoded_values` rounded down and up, from the coarsest step to the finest."""
        if self._column.kind == "date":
            timestamps = (
                np.floor(encoded_values * SECONDS_PER_DAY).astype("int64").astype("datetime64[s]")
            )
            for unit in DATE_UNITS if self._column.is_integer else DATE_UNITS + TIME_UNITS:
                start = timestamps.astype(f"datetime64[{unit}]")
                end = start + np.timedelta64(1, unit)  # type: ignore[call-overload]
                for bound in (start, end):
                    yield bound.astype("datetime64[s]").astype("int64") / SECONDS_PER_DAY
            return
        magnitude = np.abs(encoded_values).max(initial=0) or 1
        max_exponent = min(MAX_EXPONENT, math.floor(math.log10(magnitude)) + 1)
        for exponent in range(max_exponent, -self.decimals - 1, -1):
            # Division by a power of ten gives the float that the decimal literal has.
            divisor = 10.0 ** max(0, -exponent)
            for multiple in (5, 1):
                step = multiple * 10.0 ** max(0, exponent)
                step_counts = np.floor(encoded_values * divisor / step)
                yield step_counts * step / divisor
                yield (step_counts + 1) * step / divisor
