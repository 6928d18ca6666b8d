"""The range of values, from an edit's own onward, over which a counterfactual stays valid.

The real model scores trial rows that move one edit further in its direction. Levels and short spans
of integers are tried exhaustively. Other numbers are tried on the grid, where each must pass the
goal by a margin, so that the values between them pass too. Further trials move all edits together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.counterfactual.evaluation import AppliedPlans, PlanEvaluator
from xai_causal.counterfactual.result import ValueRange

MAX_EXHAUSTIVE_INTEGERS = 100
GRID_MARGIN_FRACTION = 0.5  # of the default margin
JOINT_TRIAL_COUNT = 16
MIN_JOINT_TRIALS = 3  # within the ranges; with fewer, only the first edit keeps its range
# (edits, trials): how far along its values each edit is. The first trial is the far corner.
_JOINT_FRACTIONS = np.random.default_rng(0).random((10, JOINT_TRIAL_COUNT)) ** 2
_JOINT_FRACTIONS[:, 0] = 1


class _Scan(NamedTuple):
    """The trials of one edit."""

    name: str
    values: np.ndarray  # encoded, from the edit's value outward
    is_on_grid: np.ndarray  # only these may be shown
    min_margin: float
    is_increase: bool
    ends_at_data_limit: bool


@dataclass(frozen=True, eq=False)
class RangeTrials:
    """For each plan in turn, the trials of each scan, and then any joint trials."""

    scans_by_plan: list[list[_Scan]]
    row_indices: np.ndarray  # (trials,)
    modified: np.ndarray  # (trials, features)
    is_feasible: np.ndarray  # (trials,)


def build_range_trials(
    evaluator: PlanEvaluator, row_indices: np.ndarray, plans: np.ndarray, applied: AppliedPlans
) -> RangeTrials:
    feature_indices = evaluator.rows.feature_indices
    scans_by_plan = []
    blocks = []
    for row_index, plan, intervened in zip(row_indices, plans, applied.intervened, strict=True):
        actions = plan[plan >= len(plan)].tolist()
        scans = [scan for action in actions if (scan := _build_scan(evaluator, row_index, action))]
        scans_by_plan.append(scans)
        block = np.tile(intervened, (_count_trials(scans), 1))
        start = 0
        for scan, joint_positions in zip(scans, _list_joint_positions(scans), strict=True):
            values = block[:, feature_indices[scan.name]]
            values[start : start + len(scan.values)] = scan.values
            values[len(block) - len(joint_positions) :] = scan.values[joint_positions]
            start += len(scan.values)
        blocks.append(block)

    trial_rows = np.repeat(row_indices, np.array(list(map(len, blocks)), dtype=int))
    original = evaluator.rows.original_values[trial_rows]
    intervened = np.concatenate(blocks) if blocks else original
    trials = evaluator.propagate_changes(original, intervened, evaluator.constraints.fixed_features)
    is_feasible = evaluator.check_constraints(original, trials.modified)
    # An infeasible row may be one that the model cannot score.
    modified = np.where(is_feasible[:, None], trials.modified, original)
    return RangeTrials(scans_by_plan, trial_rows, modified, is_feasible)


def find_valid_ranges(
    evaluator: PlanEvaluator, trials: RangeTrials, outputs: np.ndarray, is_successful: np.ndarray
) -> list[dict[str, ValueRange]]:
    """Return each plan's ranges by feature, given the real model's results for the trials."""
    margins = evaluator.goal.compute_margin(trials.row_indices, outputs)
    margins = np.where(is_successful & trials.is_feasible, np.maximum(margins, 0), -1)
    ranges_by_plan = []
    start = 0
    for scans in trials.scans_by_plan:
        stop = start + _count_trials(scans)
        last_positions = _find_last_positions(scans, margins[start:stop])
        ranges = {
            scan.name: _build_range(evaluator, scan, position)
            for scan, position in zip(scans, last_positions, strict=True)
            if scan.is_on_grid[1 : position + 1].any()
        }
        ranges_by_plan.append(ranges)
        start = stop
    return ranges_by_plan


def _build_scan(evaluator: PlanEvaluator, row_index: int, action: int) -> _Scan | None:
    grid = evaluator.actions.grid
    direction = int(evaluator.actions.directions[row_index, action])
    name = list(evaluator.rows.feature_indices)[grid.feature_indices[action]]
    bounds = evaluator.constraints.bounds.get(name)
    has_gaps = bounds is not None and bounds.allowed_values is not None
    if not direction or has_gaps or evaluator.goal.is_open_ended:
        return None
    actions = grid.slices[name]
    grid_values = grid.encoded_values[actions][action - actions.start :: direction]
    if len(grid_values) < 2:
        return None

    domain = evaluator.rows.domains[name]
    column = domain.column
    is_unbounded = bounds is None or np.isinf(bounds.high if direction > 0 else bounds.low)
    values = grid_values
    min_margin = 0.0
    if column.is_ordered and not column.levels:
        # The grid stops short of a rare extreme value, which an open-ended range includes.
        end = domain.candidate_values[::direction][-1] if is_unbounded else grid_values[-1]
        span = abs(end - grid_values[0])
        if column.kind == "number" and column.is_integer and span <= MAX_EXHAUSTIVE_INTEGERS:
            values = grid_values[0] + direction * np.arange(span + 1)
        else:
            values = np.append(grid_values, end)
            min_margin = GRID_MARGIN_FRACTION * evaluator.tables.robustness.margin
            if evaluator.required_margins[row_index] < min_margin:
                return None
    return _Scan(
        name=name,
        values=values,
        is_on_grid=(values[:, None] == grid_values).any(axis=1),
        min_margin=min_margin,
        is_increase=direction > 0,
        ends_at_data_limit=bool(is_unbounded),
    )


def _count_trials(scans: Sequence[_Scan]) -> int:
    return sum(len(scan.values) for scan in scans) + (JOINT_TRIAL_COUNT if len(scans) > 1 else 0)


def _list_joint_positions(scans: Sequence[_Scan]) -> np.ndarray:
    """Return each scan's index into its values in each joint trial, (scans, trials)."""
    trial_count = JOINT_TRIAL_COUNT if len(scans) > 1 else 0
    last_positions = np.array([len(scan.values) - 1 for scan in scans])
    return np.ceil(_JOINT_FRACTIONS[: len(scans), :trial_count] * last_positions[:, None]).astype(
        int
    )


def _find_last_positions(scans: Sequence[_Scan], margins: np.ndarray) -> list[int]:
    """Return the index of the value that ends each scan's range, or 0 for no range."""
    last_positions = []
    start = 0
    for scan in scans:
        has_passed = margins[start : start + len(scan.values)] >= scan.min_margin
        is_end = np.logical_and.accumulate(has_passed)
        last_positions.append(int(np.flatnonzero(is_end).max(initial=0)))
        start += len(scan.values)
    if np.count_nonzero(last_positions) < 2:
        return last_positions

    is_inside = (last_positions >= _list_joint_positions(scans).T).all(axis=1)
    has_passed = margins[start:][is_inside] >= max(scan.min_margin for scan in scans)
    if len(has_passed) >= MIN_JOINT_TRIALS and has_passed.all():
        return last_positions
    first = np.flatnonzero(last_positions)[0]
    return [position if index == first else 0 for index, position in enumerate(last_positions)]


def _build_range(evaluator: PlanEvaluator, scan: _Scan, last_position: int) -> ValueRange:
    column = evaluator.rows.domains[scan.name].column
    far_position = np.flatnonzero(scan.is_on_grid[: last_position + 1])[-1]
    near, far = map(column.decode_value, scan.values[[0, far_position]])
    is_open_ended = scan.ends_at_data_limit and last_position == len(scan.values) - 1
    low, high = (near, far) if scan.is_increase else (far, near)
    return ValueRange(low, high, is_open_ended)
