"""Algorithmic recourse: small, feasible changes that alter a prediction.

The searches of a batch of rows are interleaved, so that they share each model call.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from xai_causal.constraints.kinds import is_equal_or_both_nan
from xai_causal.counterfactual.actions import ActionGrid, get_action_grid
from xai_causal.counterfactual.evaluation import AppliedPlans, PlanEvaluator, build_plan_evaluator
from xai_causal.counterfactual.ranges import build_range_trials, find_valid_ranges
from xai_causal.counterfactual.result import Change
from xai_causal.counterfactual.rows import build_changes, encode_rows
from xai_causal.counterfactual.scoring import FeatureEncodings
from xai_causal.counterfactual.search import PlanEvaluations, PlanSearch, SearchGenerator
from xai_causal.counterfactual.tables import RecourseTables
from xai_causal.models.predictor import ROWS_PER_CALL
from xai_causal.settings import Settings

MAX_BATCH_ROWS = 200
MAX_BATCH_ELEMENTS = 200_000  # rows times actions, which bounds memory


def find_recourse(
    tables: RecourseTables, settings: Settings, rows: pd.DataFrame, /, **options: object
) -> list[list[Change]]:
    """Return each conformed row's counterfactuals, best first. See `RecourseOptions`.

    A row that already has the outcome `to` gets one counterfactual, with no edits.
    """
    grid = get_action_grid(tables, settings, options)
    elements_per_row = max(len(grid.feature_indices), 20 * grid.feature_count)
    batch_size = max(1, min(MAX_BATCH_ROWS, MAX_BATCH_ELEMENTS // elements_per_row))
    counterfactuals = []
    for start in range(0, len(rows), batch_size):
        frame = rows if len(rows) <= batch_size else rows.iloc[start : start + batch_size]
        counterfactuals += _search_batch(tables, grid, frame, tables.feature_encodings)
    return counterfactuals


def _search_batch(
    tables: RecourseTables,
    grid: ActionGrid,
    frame: pd.DataFrame,
    encodings: FeatureEncodings | None,
) -> list[list[Change]]:
    """Search all rows, then repeat with the real model those that the parsed model scored wrongly.

    A round value that equals a tree's threshold can fall on the other side of it by rounding.
    """
    rows = encode_rows(tables.counterfactual_model, frame)
    evaluator = build_plan_evaluator(tables, rows, grid, encodings)
    counterfactuals, mismatched_rows = _find_counterfactuals(evaluator)
    if mismatched_rows:
        repeated = _search_batch(tables, grid, frame.iloc[mismatched_rows], encodings=None)
        for row_index, changes in zip(mismatched_rows, repeated, strict=True):
            counterfactuals[row_index] = changes
    return counterfactuals


def _find_counterfactuals(evaluator: PlanEvaluator) -> tuple[list[list[Change]], list[int]]:
    """Return each row's counterfactuals, and the rows where the parsed and real models differ."""
    rows = evaluator.rows
    goal = evaluator.goal
    constraints = evaluator.constraints
    row_indices, plans = _flatten_plans(_find_plans(evaluator))
    applied = evaluator.apply_plans(row_indices, plans, constraints.fixed_features)
    row_count = len(rows.original_values)
    plan_count = len(plans)

    trials = build_range_trials(evaluator, row_indices, plans, applied)
    trial_start = plan_count + row_count

    # One call of the real model scores the counterfactuals, the original rows and the trials.
    scored_indices = np.concatenate([row_indices, np.arange(row_count), trials.row_indices])
    scored_values = np.vstack([applied.modified, rows.original_values, trials.modified])
    scored_batch = rows.build_batch(scored_indices, scored_values)
    outputs, class_indices = evaluator.tables.predictor.predict_rows(scored_batch.frame)
    mismatched_rows = evaluator.scorer.find_mismatched_rows(
        scored_indices[:trial_start], scored_values[:trial_start], outputs[:trial_start]
    )
    # With a margin of zero, rounding may leave a counterfactual short of the goal.
    is_successful = goal.is_satisfied(scored_indices, outputs, class_indices)
    is_successful |= goal.already_satisfied[scored_indices]

    changes = build_changes(
        rows,
        goal.decision,
        row_indices=row_indices,
        modified_rows=scored_batch,
        is_changed=~is_equal_or_both_nan(applied.original, applied.modified),
        is_intervened=~is_equal_or_both_nan(applied.original, applied.intervened),
        outputs=outputs[:plan_count],
        class_indices=class_indices[:plan_count],
    )
    ranges = find_valid_ranges(
        evaluator, trials, outputs[trial_start:], is_successful[trial_start:]
    )
    is_blocked = _find_blocked_side_effects(evaluator, applied)
    feature_names = list(rows.feature_indices)
    counterfactuals: list[list[Change]] = [[] for _ in range(row_count)]
    for index in np.flatnonzero(is_successful[:plan_count]).tolist():
        intervened = {edit.column for edit in changes[index].edits if not edit.follows}
        change = replace(
            changes[index],
            edits=tuple(
                edit.add_range(ranges[index].get(edit.column)) for edit in changes[index].edits
            ),
            advice=bool(intervened) and intervened <= constraints.actionable_features,
            held=tuple(feature_names[held] for held in np.flatnonzero(is_blocked[index])),
        )
        counterfactuals[row_indices[index]].append(change)
    return counterfactuals, mismatched_rows


def _find_plans(evaluator: PlanEvaluator) -> dict[int, np.ndarray]:
    options = evaluator.constraints.options
    goal = evaluator.goal
    searches = {}
    plans_by_row = {}
    for row_index, is_satisfied in enumerate(goal.already_satisfied.tolist()):
        if is_satisfied:
            plans_by_row[row_index] = np.arange(evaluator.actions.grid.feature_count)[None]
            continue
        actions = evaluator.actions.select_row(row_index)
        search = PlanSearch(actions, options.count, options.max_columns)
        searches[row_index] = (
            search.find_improvements() if goal.is_open_ended else search.find_plans()
        )
    return plans_by_row | _run_interleaved_searches(evaluator, searches)


def _find_blocked_side_effects(evaluator: PlanEvaluator, applied: AppliedPlans) -> np.ndarray:
    """Return a mask of the features that would change without the option `fixed`.

    `what_if` has no such option, so it needs these features to reproduce a counterfactual.
    """
    if not evaluator.constraints.options.fixed:
        return np.zeros(applied.original.shape, dtype=bool)
    always_fixed = evaluator.rows.model.causal_model.fixed
    unblocked = evaluator.propagate_changes(applied.original, applied.intervened, always_fixed)
    would_change = ~is_equal_or_both_nan(applied.original, unblocked.modified)
    return would_change & is_equal_or_both_nan(applied.original, applied.modified)


def _run_interleaved_searches(
    evaluator: PlanEvaluator, searches: Mapping[int, SearchGenerator[np.ndarray]]
) -> dict[int, np.ndarray]:
    """Advance all searches in lockstep, evaluating each round's plans together."""
    results = {}
    responses: dict[int, PlanEvaluations | None] = dict.fromkeys(searches)
    while responses:
        requests = {}
        for row_index, response in responses.items():
            search = searches[row_index]
            try:
                requests[row_index] = next(search) if response is None else search.send(response)
            except StopIteration as stop:
                results[row_index] = stop.value
        responses = dict(_evaluate_requests(evaluator, requests)) if requests else {}
    return results


def _evaluate_requests(
    evaluator: PlanEvaluator, requests: Mapping[int, np.ndarray]
) -> dict[int, PlanEvaluations]:
    row_indices, plans = _flatten_plans(requests)
    chunks = [slice(start, start + ROWS_PER_CALL) for start in range(0, len(plans), ROWS_PER_CALL)]
    parts = [evaluator.evaluate_plans(row_indices[chunk], plans[chunk]) for chunk in chunks]
    arrays = list(map(np.concatenate, zip(*parts, strict=True)))
    responses = {}
    start = 0
    for row_index, request in requests.items():
        stop = start + len(request)
        responses[row_index] = PlanEvaluations._make(array[start:stop] for array in arrays)
        start = stop
    return responses


def _flatten_plans(plans_by_row: Mapping[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row index of every plan, and the plans."""
    plans = list(plans_by_row.values())
    return np.repeat(list(plans_by_row), list(map(len, plans))), np.concatenate(plans)
