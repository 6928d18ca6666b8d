"""The values of one feature over which a row's decision holds, with all other features fixed.

The real model scores every trial value. For a number or a date these are each distinct value of
the training sample (`MAX_OBSERVED_TRIALS` quantiles if there are more), every integer of a short
span, and an even grid that fills the gaps. A range stops before the first trial on each side that
changes the decision, and its ends then move inward to values that may be disclosed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xai_causal.counterfactual.domains import FeatureDomain
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.counterfactual.rows import CounterfactualRows
from xai_causal.data.feature_groups import JointGroup
from xai_causal.models.predictor import ROWS_PER_CALL, Predictor

MAX_OBSERVED_TRIALS = 500
MAX_EXHAUSTIVE_SPAN = 200  # of an integer feature
EVEN_GRID_SIZE = 32
BOUND_GRID_SIZE = 100  # the number of round values from which the ends of a range are chosen


class StableRange(NamedTuple):
    """An interval with both ends included, or a list of levels. Each includes the row's value."""

    fact: str
    value: Any  # the row's own
    low: Any = None
    high: Any = None
    levels: tuple[Any, ...] | None = None
    trials: int = 0  # the number of values that the model scored, the row's own included


class _Grid(NamedTuple):
    """Ascending encoded values."""

    trial_values: np.ndarray
    disclosable_values: np.ndarray  # a subset of `trial_values`


class _Scan(NamedTuple):
    row_index: int
    feature: str
    values: np.ndarray  # encoded and ascending, without the row's own value


@dataclass(frozen=True, eq=False)
class StableRangeFinder:
    model: CounterfactualModel
    predictor: Predictor
    _grids: dict[str, _Grid] = field(default_factory=dict, init=False)

    def find_ranges(
        self,
        rows: CounterfactualRows,
        class_indices: Sequence[int],
        features_by_row: Sequence[Sequence[str]],
    ) -> list[list[StableRange]]:
        """Return the range of each listed feature, over which its row keeps its class index."""
        scans = [
            _Scan(row_index, name, self._list_trial_values(rows, row_index, name))
            for row_index, names in enumerate(features_by_row)
            for name in names
        ]
        ranges_by_row: list[list[StableRange]] = [[] for _ in features_by_row]
        for chunk in _iter_chunks(scans):
            for scan, classes in zip(chunk, self._predict_scans(rows, chunk), strict=True):
                is_stable = classes == class_indices[scan.row_index]
                ranges_by_row[scan.row_index].append(self._build_range(rows, scan, is_stable))
        return ranges_by_row

    def _get_grid(self, name: str) -> _Grid:
        if name not in self._grids:
            self._grids[name] = _build_grid(self.model.domains[name])
        return self._grids[name]

    def _list_trial_values(self, rows: CounterfactualRows, row_index: int, name: str) -> np.ndarray:
        """Return no values for free text, ids, joint groups and missing numbers."""
        domain = self.model.domains[name]
        row_value = rows.batch.encoded_columns[name][row_index]
        is_joint = isinstance(self.model.space.groups.groups.get(name), JointGroup)
        has_interval = domain.column.is_ordered and not np.isnan(row_value)
        if is_joint or not (domain.column.levels or has_interval):
            return np.empty(0)
        values = self._get_grid(name).trial_values
        if not domain.column.levels and len(values) and not values[0] <= row_value <= values[-1]:
            nearest = np.clip(row_value, values[0], values[-1])
            values = np.union1d(values, _build_even_grid(domain, nearest, row_value))
        return values[values != row_value]

    def _predict_scans(self, rows: CounterfactualRows, scans: Sequence[_Scan]) -> list[np.ndarray]:
        """Return the predicted class indices of each scan's trials."""
        counts = [len(scan.values) for scan in scans]
        row_indices = np.repeat([scan.row_index for scan in scans], counts)
        feature_indices = np.repeat([rows.feature_indices[scan.feature] for scan in scans], counts)
        modified = rows.original_values[row_indices]
        trial_values = np.concatenate([scan.values for scan in scans])
        modified[np.arange(len(modified)), feature_indices] = trial_values
        classes = np.empty(0, dtype=int)
        if len(modified):
            _, classes = self.predictor.predict_rows(rows.build_frame(row_indices, modified))
        return np.split(classes, np.cumsum(counts)[:-1])

    def _build_range(
        self, rows: CounterfactualRows, scan: _Scan, is_stable: np.ndarray
    ) -> StableRange:
        name = scan.feature
        value = rows.batch.json_values[rows.feature_indices[name]][scan.row_index]
        if not len(scan.values):
            return StableRange(name, value)
        column = self.model.domains[name].column
        trial_count = len(scan.values) + 1
        if column.levels:
            other_levels = map(column.decode_value, scan.values[is_stable].tolist())
            return StableRange(name, value, levels=(value, *other_levels), trials=trial_count)

        row_value = rows.batch.encoded_columns[name][scan.row_index]
        failures = scan.values[~is_stable]
        lower_limit = failures[failures < row_value].max(initial=-np.inf)
        upper_limit = failures[failures > row_value].min(initial=np.inf)
        bounds = self._get_grid(name).disclosable_values
        lower_bounds = bounds[(lower_limit < bounds) & (bounds < row_value)].tolist()
        upper_bounds = bounds[(row_value < bounds) & (bounds < upper_limit)].tolist()
        return StableRange(
            name,
            value,
            low=column.decode_value(lower_bounds[0]) if lower_bounds else value,
            high=column.decode_value(upper_bounds[-1]) if upper_bounds else value,
            trials=trial_count,
        )


def _build_grid(domain: FeatureDomain) -> _Grid:
    observed = domain.candidate_values
    if domain.column.levels or not len(observed):
        return _Grid(observed, observed)
    low, high = observed[[0, -1]]
    if domain.column.is_integer and high - low <= MAX_EXHAUSTIVE_SPAN:
        return _Grid(np.arange(low, high + 1), domain.proposable)
    bounds = domain.build_grid(size=BOUND_GRID_SIZE)
    ranks = np.linspace(0, len(observed) - 1, MAX_OBSERVED_TRIALS).round().astype(int)
    trial_values = np.concatenate([observed[ranks], bounds, _build_even_grid(domain, low, high)])
    return _Grid(np.unique(trial_values), bounds)


def _build_even_grid(domain: FeatureDomain, start: float, stop: float) -> np.ndarray:
    """Return evenly spaced values strictly between `start` and `stop`, at the data's precision."""
    values = np.linspace(start, stop, EVEN_GRID_SIZE + 2)[1:-1]
    if domain.column.is_integer:
        return values.round()
    return np.asarray(domain.round_to_data_precision(values))


def _iter_chunks(scans: Sequence[_Scan]) -> Iterator[list[_Scan]]:
    """Yield consecutive scans whose trials fill about one call of the model."""
    chunk: list[_Scan] = []
    trial_count = 0
    for scan in scans:
        if chunk and trial_count + len(scan.values) > ROWS_PER_CALL:
            yield chunk
            chunk = []
            trial_count = 0
        chunk.append(scan)
        trial_count += len(scan.values)
    if chunk:
        yield chunk
