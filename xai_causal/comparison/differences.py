"""Find and classify the differences between one row's explanation and its SHAP values."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from xai_causal.comparison.records import AttributionPair, Difference, RowComparison
from xai_causal.explain.result import Explanation

# A difference is reported if it exceeds this fraction of the L1 norm of the row's attributions.
MIN_DIFFERENCE_FRACTION = 0.03
MAX_SAMPLING_Z_SCORE = 3


def compare_row(
    explanation: Explanation,
    features: Sequence[str],
    direct_effects: np.ndarray,
    shap_values: np.ndarray,
    shap_baseline: float,
) -> RowComparison:
    """Pair both methods' attributions for one row, and list their differences.

    `direct_effects` and `shap_values` have shape (seeds, features). Seed 0 is the reported run.
    """
    unused_feature_values = np.zeros(len(shap_values))
    direct_by_feature = dict(zip(features, direct_effects.T, strict=True))
    shap_by_feature = dict(zip(features, shap_values.T, strict=True))
    pairs = []
    standard_errors = {}
    for attribution in explanation.facts:
        direct_runs = direct_by_feature.get(attribution.column, unused_feature_values)
        shap_runs = shap_by_feature.get(attribution.column, unused_feature_values)
        pairs.append(
            AttributionPair(
                column=attribution.column,
                value=attribution.value,
                shap=float(shap_runs[0]),
                direct=attribution.direct,
                error=attribution.error,
                total=attribution.total,
                shap_range=_get_min_max(shap_runs),
                direct_range=_get_min_max(direct_runs),
            )
        )
        # A few seeds can agree by chance, and shap reports no standard error. Both methods sample
        # about 100 background rows, so the explainer's error serves as a lower bound for shap's.
        direct_error = max(attribution.error, direct_runs.std(ddof=1))
        shap_error = max(attribution.error, shap_runs.std(ddof=1))
        standard_errors[attribution.column] = np.hypot(direct_error, shap_error)
    pairs.sort(key=lambda pair: -max(abs(pair.shap), abs(pair.direct), abs(pair.total)))

    l1_norm = max(np.abs(direct_effects[0]).sum(), np.abs(shap_values[0]).sum())
    threshold = max(MIN_DIFFERENCE_FRACTION * l1_norm, 1e-9 * abs(explanation.score))
    estimation_differences = [
        _classify_difference(pair, standard_errors[pair.column]) for pair in pairs
    ]
    differences = (
        *_select_large_differences(_iter_upstream_differences(explanation, pairs), threshold),
        *_select_large_differences(_iter_interaction_differences(explanation), threshold),
        *_select_large_differences(estimation_differences, threshold),
    )
    return RowComparison(explanation, shap_baseline, tuple(pairs), differences)


def _get_min_max(values: np.ndarray) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _select_large_differences(
    differences: Iterable[Difference], threshold: float
) -> list[Difference]:
    """Return the differences whose absolute amount exceeds `threshold`, largest first."""
    selected = [difference for difference in differences if abs(difference.amount) > threshold]
    return sorted(selected, key=lambda difference: -abs(difference.amount))


def _iter_upstream_differences(
    explanation: Explanation, pairs: Sequence[AttributionPair]
) -> Iterator[Difference]:
    for pair in pairs:
        paths = tuple(path for path in explanation.paths if path.source == pair.column)
        if paths:
            yield Difference("upstream", pair.column, pair.total - pair.direct, paths)


def _iter_interaction_differences(explanation: Explanation) -> Iterator[Difference]:
    for interaction in explanation.interactions:
        yield Difference(
            "interaction", interaction.first, interaction.effect, partner=interaction.second
        )


def _classify_difference(pair: AttributionPair, standard_error: float) -> Difference:
    amount = pair.direct - pair.shap
    is_sampling_error = abs(amount) <= MAX_SAMPLING_Z_SCORE * standard_error
    return Difference("sampling" if is_sampling_error else "unexplained", pair.column, amount)
