"""The comparison of the mean attributions of two cohorts of rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xai_causal._utils.types import JsonObject, VectorLike
from xai_causal.errors import XaiCausalError
from xai_causal.inspection.groups import partition_by_feature
from xai_causal.inspection.measured_rows import MeasuredRows
from xai_causal.rendering.phrases import PhraseFormatter

COHORT_BIN_COUNT = 4
MAX_COHORT_FEATURES = 40
MAX_COHORT_LEVELS = 12


def validate_cohort_mask(measured: MeasuredRows, parameter: str, cohort: VectorLike) -> np.ndarray:
    """Return the mask over the sampled rows. A Series is aligned by index where possible."""
    index = measured.table.input_rows.index
    if isinstance(cohort, pd.Series) and index.is_unique and index.isin(cohort.index).all():
        cohort = cohort.loc[index]
    mask = np.asarray(cohort)
    if mask.dtype != bool or mask.shape != index.shape:
        raise XaiCausalError(
            f"The cohort {parameter!r} must be one True or False for each of the {len(index)} "
            f"rows, got dtype {mask.dtype} and shape {mask.shape}."
        )
    return mask[measured.sample_indices]


def compare_cohorts(
    measured: MeasuredRows, first_mask: np.ndarray, second_mask: np.ndarray, output_index: int
) -> pd.DataFrame:
    """Return each feature's mean Shapley value in both cohorts, and the gap with its interval."""
    effects = measured.attributions.effects[..., output_index].astype(float)
    standard_errors = measured.attributions.standard_errors[..., output_index]
    # All rows share the engine's random draws, so its error does not shrink with the row count.
    engine_errors = standard_errors[first_mask | second_mask].mean(axis=0)
    half_widths = _compute_half_widths(effects, first_mask, second_mask, engine_errors)

    table = pd.DataFrame(index=pd.Index(measured.pipeline.space.schema, name="fact"))
    table["one"] = effects[first_mask].mean(axis=0)
    table["other"] = effects[second_mask].mean(axis=0)
    table["gap"] = table["one"] - table["other"]
    table["low"] = table["gap"] - half_widths
    table["high"] = table["gap"] + half_widths
    return table


def _compute_half_widths(
    effects: np.ndarray, first_mask: np.ndarray, second_mask: np.ndarray, engine_errors: np.ndarray
) -> np.ndarray:
    """Return the half-width of Welch's 95% interval, extended to cohorts that share rows."""
    from scipy.special import stdtrit  # slow to import

    masks = (first_mask, second_mask)
    row_counts = np.array([mask.sum() for mask in masks])
    if row_counts.min() < 2:
        return np.full(effects.shape[1], np.nan)
    # The squares of a cohort's scaled residuals sum to the variance of its mean.
    residuals = np.zeros((2, *effects.shape))
    for cohort_index, (mask, row_count) in enumerate(zip(masks, row_counts, strict=True)):
        deviations = effects[mask] - effects[mask].mean(axis=0)
        residuals[cohort_index, mask] = deviations / np.sqrt(row_count * (row_count - 1))
    gap_variances = ((residuals[0] - residuals[1]) ** 2).sum(axis=0)

    mean_variances = (residuals**2).sum(axis=1) + np.finfo(float).tiny
    variance_fractions = mean_variances / mean_variances.sum(axis=0)
    degrees_of_freedom = 1 / (variance_fractions**2 / (row_counts[:, None] - 1)).sum(axis=0)
    return stdtrit(degrees_of_freedom, 0.975) * np.sqrt(gap_variances + engine_errors**2)


def build_cohort_summaries(
    measured: MeasuredRows, ranked_features: pd.Index, output_index: int, phrases: PhraseFormatter
) -> JsonObject:
    """Return the data of `cohorts.js`: each cohort's mean score and mean Shapley values."""
    formatter = phrases.formatter
    scores = measured.attributions.outputs[:, output_index]
    effects = measured.attributions.effects[..., output_index]
    summaries = []
    for label, row_mask in _iter_cohorts(measured, ranked_features, phrases):
        if row_mask.any():
            mean_effects = formatter.scale * effects[row_mask].mean(axis=0, dtype=float)
            summary = {
                "name": label,
                "rows": int(row_mask.sum()),
                "score": formatter.score(float(scores[row_mask].mean())),
                "effects": mean_effects.round(formatter.decimals + 2).tolist(),
            }
            summaries.append(summary)
    return {
        "facts": list(map(formatter.title, measured.pipeline.space.schema)),
        "decimals": formatter.decimals,
        "log": phrases.context.decision.scale == "log",
        "list": summaries,
    }


def _iter_cohorts(
    measured: MeasuredRows, ranked_features: pd.Index, phrases: PhraseFormatter
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the label and mask of each predicted class and of each feature's largest groups."""
    for class_index, class_label in enumerate(phrases.context.decision.class_labels):
        label = phrases.messages.predicted(phrases.claim(class_label))
        yield label, measured.attributions.class_indices == class_index
    protected_features = measured.pipeline.causal_model.protected
    for name in dict.fromkeys([*protected_features, *ranked_features[:MAX_COHORT_FEATURES]]):
        groups = partition_by_feature(measured, name, phrases, COHORT_BIN_COUNT)
        largest_sizes = sorted(group.row_mask.sum() for group in groups)[-MAX_COHORT_LEVELS:]
        for group in groups:
            if group.row_mask.sum() >= largest_sizes[0]:
                label = phrases.messages.cohort(phrases.formatter.title(name), group.label)
                yield label, group.row_mask
