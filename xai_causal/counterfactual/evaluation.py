"""Applies plans to their rows, and evaluates their feasibility and their progress to the goal."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.constraints.kinds import is_equal_or_both_nan
from xai_causal.counterfactual.actions import ActionGrid, RowActions, build_row_actions
from xai_causal.counterfactual.goal import RecourseGoal, parse_goal
from xai_causal.counterfactual.lookup import select_cells
from xai_causal.counterfactual.options import RecourseConstraints
from xai_causal.counterfactual.plausibility import RowPlausibility
from xai_causal.counterfactual.robustness import RowSurrogate
from xai_causal.counterfactual.rows import CounterfactualRows
from xai_causal.counterfactual.scoring import CounterfactualScorer, FeatureEncodings, build_scorer
from xai_causal.counterfactual.search import PlanEvaluations
from xai_causal.counterfactual.tables import RecourseTables

TIE_TOLERANCE = 1e-9  # a class that wins by less depends on the model's tie-breaking
# The robustness of a plan is capped if a main effect predicts that one of its actions is harmful.
MAX_ROBUSTNESS_AGAINST_MAIN_EFFECT = 0.5


class AppliedPlans(NamedTuple):
    """Encoded rows, (plans, features), at each step of applying the plans."""

    original: np.ndarray
    intervened: np.ndarray  # with the actions only
    modified: np.ndarray  # with the side effects too


@dataclass(frozen=True, eq=False)
class PlanEvaluator:
    """In each method, plan `i` applies to row `row_indices[i]` of one batch."""

    tables: RecourseTables
    constraints: RecourseConstraints
    rows: CounterfactualRows
    scorer: CounterfactualScorer
    goal: RecourseGoal
    actions: RowActions  # with a leading axis of rows
    required_margins: np.ndarray  # (rows,)
    plausibility: RowPlausibility
    surrogate: RowSurrogate | None  # None if the user chose the margin

    def apply_plans(
        self, row_indices: np.ndarray, plans: np.ndarray, fixed_features: Collection[str]
    ) -> AppliedPlans:
        original = self.rows.original_values[row_indices]
        grid = self.actions.grid
        intervened = np.where(plans < grid.feature_count, original, grid.encoded_values[plans])
        return self.propagate_changes(original, intervened, fixed_features)

    def propagate_changes(
        self, original: np.ndarray, intervened: np.ndarray, fixed_features: Collection[str]
    ) -> AppliedPlans:
        modified = intervened
        if self.constraints.options.propagate:
            modified = self.rows.propagate_changes(
                original, intervened, fixed_features, restrict_implications=True
            )
        return AppliedPlans(original, intervened, modified)

    def check_constraints(self, original: np.ndarray, modified: np.ndarray) -> np.ndarray:
        """Return a mask of the modified rows that keep the table's rules and the user's bounds."""
        is_satisfied = np.ones(len(modified), dtype=bool)
        for _, is_violated in self.rows.iter_violations(original, modified):
            is_satisfied &= ~is_violated
        for name, bounds in self.constraints.bounds.items():
            old_values = original[:, self.rows.feature_indices[name]]
            new_values = modified[:, self.rows.feature_indices[name]]
            is_unchanged = is_equal_or_both_nan(old_values, new_values)
            is_satisfied &= is_unchanged | bounds.allows_change(old_values, new_values)
        return is_satisfied

    def evaluate_plans(self, row_indices: np.ndarray, plans: np.ndarray) -> PlanEvaluations:
        original, _, modified = self.apply_plans(
            row_indices, plans, self.constraints.fixed_features
        )
        is_changed = ~is_equal_or_both_nan(original, modified)
        changed_cells = select_cells(modified, is_changed)
        is_feasible = self.plausibility.is_plausible(row_indices, changed_cells)
        is_feasible &= self.check_constraints(original, modified)

        outputs = self.scorer.predict_outputs(row_indices, modified, changed_cells)
        margins = self.goal.compute_margin(row_indices, outputs)
        is_reached = self._is_goal_reached(row_indices, modified, outputs, margins)
        max_robustness = np.ones(len(plans))
        if self.surrogate is not None:
            surrogate_outputs = self.surrogate.predict_outputs(row_indices, changed_cells)
            surrogate_margins = self.goal.compute_margin(row_indices, surrogate_outputs)
            margins = np.minimum(margins, (margins + surrogate_margins) / 2)
            gains = self.actions.expected_gains[row_indices[:, None], plans]
            max_robustness[(gains < 0).any(axis=1)] = MAX_ROBUSTNESS_AGAINST_MAIN_EFFECT
        required = self.required_margins[row_indices]
        ratios = np.divide(
            np.maximum(margins, 0), required, out=max_robustness.copy(), where=required > 0
        )
        return PlanEvaluations(
            shortfalls=self.goal.compute_shortfalls(row_indices, margins, required),
            robustness=np.where(is_reached, np.minimum(max_robustness, ratios), -1),
            is_feasible=is_feasible,
            is_changed=is_changed,
        )

    def _is_goal_reached(
        self,
        row_indices: np.ndarray,
        modified: np.ndarray,
        outputs: np.ndarray,
        margins: np.ndarray,
    ) -> np.ndarray:
        decision = self.goal.decision
        if self.goal.target_intervals is not None or decision.has_user_threshold:
            class_indices = decision.select_class_index(outputs)
        elif self.tables.scores_determine_label:  # this avoids a second model call for the labels
            return margins > (0 if decision.task == "regression" else TIE_TOLERANCE)
        else:
            frame = self.rows.build_frame(row_indices, modified)
            model = self.tables.predictor.model
            class_indices = decision.predict_class_indices(model, frame, outputs)
        return self.goal.is_satisfied(row_indices, outputs, class_indices)


def build_plan_evaluator(
    tables: RecourseTables,
    rows: CounterfactualRows,
    grid: ActionGrid,
    encodings: FeatureEncodings | None,
) -> PlanEvaluator:
    options = grid.constraints.options
    cells = select_cells(rows.original_values)
    scorer = build_scorer(rows, tables.predictor, encodings)
    goal = parse_goal(tables.predictor, rows.frame, scorer.original_outputs, options.to)
    coordinates = tables.knot_lookup.evaluate_cells(cells).reshape(rows.original_values.shape)
    margin = tables.robustness.margin if options.margin is None else options.margin
    required_margins = np.full(len(rows.original_values), margin)
    if goal.target_intervals is not None:
        interval_widths = np.diff(goal.target_intervals)[:, 0]
        required_margins = np.minimum(required_margins, interval_widths / 4)
    surrogate = None
    if options.margin is None and not goal.is_open_ended:
        surrogate = tables.robustness.bind_rows(coordinates, tables.knot_lookup)
    return PlanEvaluator(
        tables=tables,
        constraints=grid.constraints,
        rows=rows,
        scorer=scorer,
        goal=goal,
        actions=build_row_actions(grid, rows, coordinates, goal),
        required_margins=required_margins,
        plausibility=tables.plausibility.bind_rows(cells),
        surrogate=surrogate,
    )
