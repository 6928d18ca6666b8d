"""Deletion and insertion curves, which test whether a feature ranking is faithful to the model.

Deletion replaces a row's features with reference values, starting with the feature that supports
the prediction most. Insertion copies the features into reference rows in the same order. Both
record the margin: the mean score minus that of the reference rows, signed towards the prediction.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.masker import FrameMasker
from xai_causal.comparison.agreement import normalize_attributions
from xai_causal.comparison.records import (
    BetterMethod,
    FaithfulnessCurve,
    FaithfulnessTest,
    FeatureOrder,
    MetricComparison,
)
from xai_causal.models.decision import DecisionRule

# The reference rows are sampled independently, so no method is evaluated on its own background.
REFERENCE_ROW_COUNT = 100
MAX_CURVE_STEPS = 12
MIN_AREA_DIFFERENCE_FRACTION = 0.01  # relative to shap's area
TESTS: tuple[FaithfulnessTest, ...] = ("deletion", "insertion")


def compute_faithfulness_curves(
    problem: ShapleyProblem,
    decision: DecisionRule,
    rows: pd.DataFrame,
    class_indices: np.ndarray,
    attributions: Mapping[FeatureOrder, np.ndarray],
    rng: np.random.Generator,
) -> tuple[list[FaithfulnessCurve], list[MetricComparison]]:
    """Return the mean curves of both methods and of a random order, and compare their areas.

    `attributions` maps "direct" and "shap" to arrays of shape (rows, features).
    """
    feature_count = len(problem.features)
    signs = np.ones(len(rows)) if decision.threshold is None else 2.0 * class_indices - 1
    support = {
        order: signs[:, None] * normalize_attributions(values)
        for order, values in attributions.items()
    }
    support["random"] = rng.random((len(rows), feature_count))
    orders = list(support)
    ranks = np.stack(  # (rows, orders, features)
        [np.argsort(-values, kind="stable").argsort() for values in support.values()], axis=1
    )
    step_counts = _get_step_feature_counts(feature_count)
    reference_rows = problem.sample_background(REFERENCE_ROW_COUNT, rng)
    reference_indices = np.arange(len(reference_rows))
    masker = FrameMasker(problem, rows, reference_rows)

    margins = np.empty((len(rows), len(TESTS), len(orders), len(step_counts), len(reference_rows)))
    for row_index, class_index in enumerate(class_indices):
        is_top_ranked = ranks[row_index][:, None, None] < step_counts[:, None, None]
        masks = np.stack([~is_top_ranked, is_top_ranked])  # in the order of TESTS
        outputs = masker.compute_outputs(np.array([row_index]), reference_indices, masks)
        scores = outputs[..., decision.get_output_index(class_index)]
        reference_scores = scores[TESTS.index("insertion"), 0, 0]  # no feature is inserted yet
        margins[row_index] = signs[row_index] * (scores - reference_scores)

    mean_margins = margins.mean(axis=(0, -1))
    curves = [
        FaithfulnessCurve(
            test=test,
            order=order,
            columns=tuple(step_counts.tolist()),
            leads=tuple(mean_margins[test_index, order_index].tolist()),
        )
        for test_index, test in enumerate(TESTS)
        for order_index, order in enumerate(orders)
    ]
    areas = np.trapezoid(margins, step_counts / feature_count, axis=-2)
    metrics = [
        _compare_areas(
            test,
            direct_areas=areas[:, test_index, orders.index("direct")],
            shap_areas=areas[:, test_index, orders.index("shap")],
        )
        for test_index, test in enumerate(TESTS)
    ]
    return curves, metrics


def _get_step_feature_counts(feature_count: int) -> np.ndarray:
    """Return the number of changed features at each step, log-spaced for a wide table."""
    if feature_count <= MAX_CURVE_STEPS:
        return np.arange(feature_count + 1)
    log_spaced_counts = np.geomspace(1, feature_count, MAX_CURVE_STEPS).round()
    return np.unique(np.append(0, log_spaced_counts)).astype(int)


def _compare_areas(
    test: FaithfulnessTest, direct_areas: np.ndarray, shap_areas: np.ndarray
) -> MetricComparison:
    """Compare areas of shape (rows, reference rows). Means within two standard errors tie."""
    advantages = direct_areas - shap_areas
    if test == "deletion":  # a lower area is better
        advantages = -advantages
    # The rows and the reference rows are both samples, so both contribute to the variance.
    marginal_means = [advantages.mean(axis=0), advantages.mean(axis=1)]
    variance = sum(means.var(ddof=1) / len(means) for means in marginal_means if len(means) > 1)
    tolerance = max(2 * np.sqrt(variance), MIN_AREA_DIFFERENCE_FRACTION * abs(shap_areas.mean()))
    better: BetterMethod = "ours" if advantages.mean() > 0 else "shap"
    if abs(advantages.mean()) <= tolerance:
        better = "level"
    return MetricComparison(test, float(direct_areas.mean()), float(shap_areas.mean()), better)
