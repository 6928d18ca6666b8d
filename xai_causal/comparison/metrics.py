"""Decide which method is better on the stability and cost metrics."""

from collections.abc import Sequence

import numpy as np

from xai_causal.comparison.agreement import compute_relative_std, compute_top_k_stability
from xai_causal.comparison.cost import RunCost
from xai_causal.comparison.records import BetterMethod, MetricComparison

# Two costs or standard deviations tie if they differ by at most this fraction of the larger.
RELATIVE_TIE_TOLERANCE = 0.1
# Two top-k overlaps tie if they differ by at most this amount.
ABSOLUTE_TIE_TOLERANCE = 0.02


def compare_stability(
    direct_effects: np.ndarray, shap_values: np.ndarray, top_k: int
) -> list[MetricComparison]:
    """Compare the variation across seeds of two arrays of shape (seeds, rows, features)."""
    std_metric = _compare_lower_is_better(
        "spread", compute_relative_std(direct_effects), compute_relative_std(shap_values)
    )
    overlap = compute_top_k_stability(direct_effects, top_k)
    shap_overlap = compute_top_k_stability(shap_values, top_k)
    better: BetterMethod = "level"
    if abs(overlap - shap_overlap) > ABSOLUTE_TIE_TOLERANCE:
        better = "ours" if overlap > shap_overlap else "shap"
    return [std_metric, MetricComparison("steady_top", overlap, shap_overlap, better)]


def compare_costs(
    explainer_costs: Sequence[RunCost],
    setup_costs: Sequence[RunCost],
    shap_costs: Sequence[RunCost],
) -> list[MetricComparison]:
    """Compare model usage and run time, with and without the setup of the engine."""
    cost = _summarize_costs(explainer_costs)
    setup_cost = _summarize_costs(setup_costs)
    shap_cost = _summarize_costs(shap_costs)
    rows_with_setup = cost.model_rows + setup_cost.model_rows
    seconds_with_setup = cost.seconds + setup_cost.seconds
    return [
        _compare_lower_is_better("model_rows", cost.model_rows, shap_cost.model_rows),
        _compare_lower_is_better("model_rows_with_setup", rows_with_setup, shap_cost.model_rows),
        _compare_lower_is_better("model_calls", cost.model_calls, shap_cost.model_calls),
        _compare_lower_is_better("seconds", cost.seconds, shap_cost.seconds),
        _compare_lower_is_better("seconds_with_setup", seconds_with_setup, shap_cost.seconds),
    ]


def _summarize_costs(costs: Sequence[RunCost]) -> RunCost:
    """Return the counts of the first run with the time of the fastest run."""
    return costs[0]._replace(seconds=min(cost.seconds for cost in costs))


def _compare_lower_is_better(name: str, value: float, shap_value: float) -> MetricComparison:
    tolerance = max(RELATIVE_TIE_TOLERANCE * max(value, shap_value), 1e-9)
    if abs(value - shap_value) <= tolerance:
        return MetricComparison(name, value, shap_value, "level")
    return MetricComparison(name, value, shap_value, "ours" if value < shap_value else "shap")
