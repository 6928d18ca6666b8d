"""The goal of recourse for each row, and the margin by which an output meets it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal._utils.types import Scalar
from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.errors import XaiCausalError
from xai_causal.models.decision import DecisionRule
from xai_causal.models.outputs import find_class_index
from xai_causal.models.predictor import Predictor
from xai_causal.models.scale import to_scale

_SMOOTHING = 0.005  # keeps the log-odds of probabilities 0 and 1 finite

type RecourseTarget = Scalar | tuple[float, float]


@dataclass(frozen=True)
class RecourseGoal:
    """Either a set of target classes or a target interval of the score, for each row."""

    decision: DecisionRule
    original_outputs: np.ndarray  # (rows, outputs)
    already_satisfied: np.ndarray  # (rows,)
    target_class_mask: np.ndarray | None = None  # (rows, classes)
    target_intervals: np.ndarray | None = None  # (rows, 2)
    is_open_ended: bool = False  # any gain meets the goal, and a larger gain is better

    def compute_margin(self, row_indices: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the signed distance of `outputs` to the goal's boundary, positive inside."""
        if self.target_intervals is not None:
            low, high = np.moveaxis(self.target_intervals[row_indices], -1, 0)
            margins = np.minimum(outputs[..., 0] - low, high - outputs[..., 0])
        elif self.decision.threshold is not None:
            signs = np.where(np.asarray(self.target_class_mask)[row_indices, 1], 1, -1)
            margins = signs * (outputs[..., 0] - self.decision.threshold)
        else:
            is_target = np.asarray(self.target_class_mask)[row_indices]
            class_scores = self.decision.compute_class_scores(outputs)
            best_target_scores = np.where(is_target, class_scores, -np.inf).max(axis=-1)
            best_other_scores = np.where(is_target, -np.inf, class_scores).max(axis=-1)
            margins = best_target_scores - best_other_scores
        # Single precision hides rounding errors that depend on a row's position in its batch.
        return margins.astype(np.float32)

    def compute_shortfalls(
        self, row_indices: np.ndarray, margins: np.ndarray, required_margins: np.ndarray
    ) -> np.ndarray:
        """Return `required_margins - margins`, for probabilities in additive log-odds."""
        if self.target_class_mask is None or not self.decision.has_probability_scores:
            return required_margins - margins
        both_margins = np.array([required_margins, margins])
        if (threshold := self.decision.threshold) is None:
            probabilities = (1 + both_margins) / 2
        else:
            is_positive = self.target_class_mask[row_indices, 1]
            probabilities = both_margins + np.where(is_positive, threshold, 1 - threshold)
        log_odds = np.log(
            (probabilities.clip(0) + _SMOOTHING) / (1 - probabilities.clip(max=1) + _SMOOTHING)
        )
        return log_odds[0] - log_odds[1]

    def is_satisfied(
        self, row_indices: np.ndarray, outputs: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        """Return a mask of the outputs that meet the goal. `class_indices` are the predictions."""
        if self.target_class_mask is not None:
            return self.target_class_mask[row_indices, class_indices]
        margins = self.compute_margin(row_indices, outputs)
        return margins > 0 if self.is_open_ended else margins >= 0


def parse_goal(
    predictor: Predictor, rows: pd.DataFrame, outputs: np.ndarray, to: RecourseTarget
) -> RecourseGoal:
    """Build the goal from `to`: a class, or None for any other class.

    For a regression, `to` may also be a value, an interval, "up" or "down".
    """
    decision = predictor.decision
    if (
        decision.task != "regression"
        or to in decision.class_labels
        or (to is None and decision.has_user_threshold)
    ):
        return _parse_class_goal(predictor, rows, outputs, to)
    return _parse_score_goal(decision, outputs, to)


def _parse_class_goal(
    predictor: Predictor, rows: pd.DataFrame, outputs: np.ndarray, to: RecourseTarget
) -> RecourseGoal:
    if isinstance(to, tuple):
        raise XaiCausalError(f"'to' must be a class, got {to!r}. An interval needs a regression.")
    decision = predictor.decision
    predicted_indices = decision.predict_class_indices(predictor.model, rows, outputs)
    class_indices = np.arange(len(decision.class_labels))
    is_predicted = class_indices == predicted_indices[:, None]
    if to is None:
        is_target = ~is_predicted
    else:
        is_target = np.tile(
            class_indices == find_class_index(to, decision.class_labels), (len(rows), 1)
        )
    already_satisfied = (is_target & is_predicted).any(axis=1)
    return RecourseGoal(decision, outputs, already_satisfied, target_class_mask=is_target)


def _parse_score_goal(
    decision: DecisionRule, outputs: np.ndarray, to: RecourseTarget
) -> RecourseGoal:
    scores = outputs[:, 0]
    if to in (None, "up", "down"):
        infinity = np.full(len(scores), np.inf)
        bounds = (-infinity, scores) if to == "down" else (scores, infinity)
        return RecourseGoal(
            decision,
            outputs,
            already_satisfied=np.zeros(len(scores), bool),
            target_intervals=np.column_stack(bounds),
            is_open_ended=True,
        )
    raw_bounds = to if isinstance(to, tuple) else (to, to)
    low, high = (to_scale(_parse_target_value(bound), decision.scale) for bound in raw_bounds)
    if low > high:
        raise XaiCausalError(f"The interval 'to' must run from low to high, got {to!r}.")
    intervals = np.tile([low, high], (len(scores), 1))
    if not isinstance(to, tuple):  # a single value must be reached or passed, from either side
        intervals[scores < low, 1] = np.inf
        intervals[scores > high, 0] = -np.inf
    already_satisfied = (low <= scores) & (scores <= high)
    return RecourseGoal(decision, outputs, already_satisfied, target_intervals=intervals)


def _parse_target_value(to: Scalar) -> float:
    try:
        value = np.nan if to is None or isinstance(to, bool) else float(to)
    except ValueError, OverflowError:
        value = np.nan
    if np.isnan(value):
        raise XaiCausalError(
            "'to' must be a number, an interval, 'up', 'down', 'above' or 'below', "
            f"got {repr(to)[:80]}."
        )
    return value


def scores_determine_labels(decision: DecisionRule, problem: ShapleyProblem) -> bool:
    """Return whether each background row's label has the top score, which an SVC may violate."""
    outputs = problem.background_outputs
    class_scores = decision.compute_class_scores(outputs)
    class_indices = decision.predict_class_indices(problem.model, problem.background, outputs)
    predicted_scores = class_scores[np.arange(len(class_indices)), class_indices]
    return bool((predicted_scores >= class_scores.max(axis=1) - 1e-9).all())
