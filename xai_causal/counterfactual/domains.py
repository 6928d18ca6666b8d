"""The domain of a feature: its encoded values, their raw values, and the values to propose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal.counterfactual.lookup import Segments, build_discrete_segments
from xai_causal.data.casting import ColumnCaster
from xai_causal.data.conversion import ColumnArray, get_column_arrays
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.feature_groups import JointGroup
from xai_causal.data.matching import MISSING_MARKERS, normalize_text
from xai_causal.data.schema import Column
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import MAX_LEVELS, SplineBasis

GRID_SIZE = 40  # the number of quantile bins from which numeric values are proposed
FINE_GRID_SIZE = 200  # for `margin=0`, which puts a small change before a round value
TAIL_QUANTILES = (0.005, 0.01, 0.99, 0.995)  # extra grid cuts for long tails
MAX_CANDIDATE_LEVELS = 100  # per categorical feature, by descending frequency
MISSING_COORDINATE = MAX_LEVELS + 1  # the knot coordinate of a missing value
# Levels such as "?" and "unknown" mean "missing", so they are never proposed.
_MISSING_LEVEL_MARKERS = MISSING_MARKERS - {"none", "-"}


@dataclass(frozen=True, eq=False)
class FeatureDomain:
    """The values of one feature in the training sample.

    `candidate_values` excludes rare levels but includes rare numbers and dates, so an action or a
    side effect must take its value from `proposable`.
    """

    column: Column
    is_ordered: bool
    encoded_data: np.ndarray  # (training rows,)
    candidate_values: np.ndarray  # ascending
    candidate_counts: np.ndarray  # the row count of each candidate value
    _unique_values: np.ndarray  # ascending, without NaN
    _unique_coordinates: np.ndarray  # the knot coordinate of each unique value
    _raw_values: Mapping[str, ColumnArray]  # the input columns of each unique value
    _spline_basis: SplineBasis
    _casters: Mapping[str, ColumnCaster]
    _disclosable: DisclosableValues

    @property
    def is_continuous(self) -> bool:
        return self.column.is_ordered and len(self.candidate_values) > MAX_LEVELS

    @property
    def proposable(self) -> np.ndarray:
        """The ascending encoded values that may appear in an output."""
        return self.candidate_values if self.column.levels else self._disclosable.encoded_values

    def get_knot_coordinates(self, encoded_values: np.ndarray) -> np.ndarray:
        """Return the coordinates of `encoded_values` in the feature's spline basis."""
        is_missing = np.isnan(encoded_values)
        if knots := self._spline_basis.knots:
            coordinates = np.interp(encoded_values, knots, range(len(knots)))
            return np.where(is_missing, MISSING_COORDINATE, coordinates)
        indices, is_observed = self._find_value_indices(encoded_values)
        coordinates = np.append(self._unique_coordinates, 0)[indices]
        return np.where(is_observed, coordinates, MAX_LEVELS + is_missing)

    def build_knot_segments(self) -> Segments:
        """Return `get_knot_coordinates` in the form that `PiecewiseLinearLookup` takes."""
        knots = np.array(self._spline_basis.knots, dtype=float)
        if not len(knots):
            return build_discrete_segments(
                self._unique_values,
                self._unique_coordinates,
                other=MAX_LEVELS,
                missing=MISSING_COORDINATE,
            )
        coordinates = np.append(range(len(knots)), [len(knots) - 1, MISSING_COORDINATE])
        return Segments(knots, coordinates, coordinates, np.pad(1 / np.diff(knots), (1, 2)))

    def round_to_data_precision(self, encoded_values: np.ndarray | float) -> np.ndarray | float:
        """Round numeric values to the number of decimals in the training data."""
        if self.column.kind != "number":
            return encoded_values
        return np.round(encoded_values, self._disclosable.decimals)

    def round_to_proposable(self, encoded_values: np.ndarray) -> np.ndarray:
        """Return the nearest proposable value to each of `encoded_values`."""
        return self.proposable[find_nearest_indices(self.proposable, encoded_values)]

    def decode_values(self, encoded_values: np.ndarray) -> dict[str, ColumnArray]:
        """Return the feature's input columns. An observed value keeps its exact raw value."""
        indices, is_observed = self._find_value_indices(encoded_values)
        if is_observed.all():
            return {name: values.take(indices) for name, values in self._raw_values.items()}
        new_values, new_indices = np.unique(encoded_values[~is_observed], return_inverse=True)
        indices[~is_observed] = len(self._unique_values) + new_indices
        decoded_values = np.array(list(map(self.column.decode_value, new_values)), dtype=object)
        return {
            name: concat_arrays(self._raw_values[name], caster.cast_array(decoded_values)).take(
                indices
            )
            for name, caster in self._casters.items()
        }

    def build_grid(
        self, low: float = -np.inf, high: float = np.inf, size: int = GRID_SIZE
    ) -> np.ndarray:
        """Return ascending proposable values in [`low`, `high`], spaced by quantile.

        For a continuous feature, `low` and `high` are included if they lie within the data's range.
        """
        values = self.proposable[(low <= self.proposable) & (self.proposable <= high)]
        counts = np.append(self.candidate_counts, 0)[self.candidate_values.searchsorted(values)]
        counts = np.where(np.isin(values, self.candidate_values), counts, 0)
        if not self.column.is_ordered:
            frequent_indices = np.argsort(-counts, kind="stable")[:MAX_CANDIDATE_LEVELS]
            return values[np.sort(frequent_indices)]
        grid = values[_find_roundest_indices(values, counts, size)]
        is_discrete = len(self.candidate_values) <= max(GRID_SIZE, self.candidate_counts.sum() / 2)
        if self.column.kind == "date" or is_discrete:
            return grid
        minimum, maximum = self.candidate_values[[0, -1]]
        grid = np.union1d(grid, [bound for bound in (low, high) if minimum <= bound <= maximum])
        return grid[grid == grid.round()] if self.column.is_integer else grid

    def _find_value_indices(self, encoded_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the insertion indices into the unique values, and a mask of the exact matches."""
        indices = np.searchsorted(self._unique_values, encoded_values)
        return indices, np.append(self._unique_values, np.nan)[indices] == encoded_values


def concat_arrays(first: ColumnArray, second: ColumnArray) -> ColumnArray:
    """Concatenate cast arrays, as objects if their dtypes differ, so that no value changes."""
    if first.dtype != second.dtype:
        return np.concatenate([np.asarray(array.astype(object)) for array in (first, second)])
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    return first._concat_same_type([first, second])  # part of pandas' extension array interface


def find_nearest_indices(sorted_values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    midpoints = (sorted_values[1:] + sorted_values[:-1]) / 2
    return np.searchsorted(midpoints, targets)


def build_feature_domain(sample: TrainingSample, name: str) -> FeatureDomain:
    column = sample.space.schema[name]
    groups = sample.space.groups
    values = sample.feature_table[name]
    encoded_data = column.encode_values(values)
    unique_values, first_rows, counts = np.unique(
        encoded_data, return_index=True, return_counts=True
    )
    is_present = ~np.isnan(unique_values)
    unique_values = unique_values[is_present]
    representatives = values.iloc[first_rows[is_present]]

    # A rare level may identify a person, so it is never proposed.
    disclosable_codes = [
        column.encode_value(level)
        for level in column.get_disclosable_levels()
        if normalize_text(str(level)) not in _MISSING_LEVEL_MARKERS
    ]
    is_candidate = np.isin(unique_values, disclosable_codes)
    if isinstance(groups.groups.get(name), JointGroup):
        raw_values, is_disclosable = _select_joint_values(sample, name, encoded_data, unique_values)
        is_candidate &= is_disclosable
    else:
        raw_values = groups.expand_to_columns(name, representatives, sample.data)
        is_candidate |= not column.levels

    has_ordered_dtype = getattr(values.dtype, "ordered", False)
    return FeatureDomain(
        column=column,
        is_ordered=column.is_ordered or column.kind == "boolean" or has_ordered_dtype,
        encoded_data=encoded_data,
        candidate_values=unique_values[is_candidate],
        candidate_counts=counts[is_present][is_candidate],
        _unique_values=unique_values,
        _unique_coordinates=sample.spline_bases[name].compute_knot_coordinates(representatives),
        _raw_values=get_column_arrays(raw_values),
        _spline_basis=sample.spline_bases[name],
        _casters={
            member: sample.space.casters[member] for member in groups.columns_by_feature[name]
        },
        _disclosable=DisclosableValues(column, encoded_data),
    )


def _select_joint_values(
    sample: TrainingSample, name: str, codes: np.ndarray, levels: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a joint group's median or modal values per level, and a disclosable-level mask."""
    columns = {}
    is_disclosable = np.ones(len(levels), dtype=bool)
    for member in sample.space.groups.columns_by_feature[name]:
        column = sample.space.columns[member]
        typical_values = []
        for index, level in enumerate(levels):
            values = sample.data[member][codes == level]
            value_counts = values.value_counts(dropna=False)
            value = value_counts.index[0]
            if column.is_ordered and values.count() >= MIN_DISCLOSURE_COUNT:
                numbers = column.to_float_array(values)
                median = DisclosableValues(column, numbers).round_nearest(np.nanmedian(numbers))
                is_disclosable[index] &= not np.isnan(median)
                value = value if np.isnan(median) else column.decode_value(float(median))
            else:
                is_disclosable[index] &= value_counts.iloc[0] >= MIN_DISCLOSURE_COUNT
            typical_values.append(value)
        columns[member] = sample.space.casters[member](pd.Series(typical_values, dtype=object))
    return pd.DataFrame(columns), is_disclosable


def _list_rounding_steps(value_range: float) -> list[float]:
    """Return descending steps such as 500, 100, 50, 10, from the magnitude of `value_range`."""
    max_exponent = math.floor(math.log10(value_range or 1))
    exponents = range(max_exponent, max_exponent - 7, -1)
    return [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in (5, 1)]


def _find_roundest_indices(values: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Return the indices of both extremes and of each bin's roundest, then most frequent, value."""
    if len(values) <= size:
        return np.arange(len(values))
    multiples = values[:, None] / _list_rounding_steps(np.ptp(values))
    roundness = np.isclose(multiples, multiples.round(), rtol=1e-7, atol=0).sum(axis=1)
    order = np.lexsort((-counts, -roundness))
    quantiles = np.union1d(np.arange(size) / size, TAIL_QUANTILES)
    bin_indices = quantiles.searchsorted(np.arange(len(values)) / len(values), "right")
    _, first_positions = np.unique(bin_indices[order], return_index=True)
    return np.union1d(order[first_positions], [0, len(values) - 1])
