"""The model's name and performance, and the training values that a set of rows does not cover."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.attribution.encoding import PipelineSteps
from xai_causal.inspection.inputs import get_true_class_indices, predict_rows
from xai_causal.models.scale import from_scale
from xai_causal.rendering.phrases import PhraseFormatter

MIN_EXPECTED_COUNT = 5  # the absence of a level is reported only if this many rows are expected


class ModelPerformance(NamedTuple):
    metric: str  # "accuracy" or "r2"
    value: float
    on: str  # the evaluation rows: "held-out", "given" or "fitted"
    guess: float | None  # the accuracy of always predicting the majority class


def get_model_name(pipeline: ExplanationPipeline) -> str:
    if pipeline.statistics.context.validation:
        return "the built-in random forest"
    estimator = PipelineSteps.from_model(pipeline.predictor.model.source).final_estimator
    return getattr(estimator, "__name__", type(estimator).__name__)


def evaluate_performance(
    pipeline: ExplanationPipeline,
    outputs: np.ndarray,
    class_indices: np.ndarray,
    outcomes: np.ndarray | None,
    *,
    use_validation: bool = True,
) -> ModelPerformance | None:
    """Return the accuracy or R², or None if no true outcome is known.

    With `use_validation`, the built-in model is evaluated on its held-out rows. Otherwise a model
    is evaluated against `outcomes`, or against the outcomes passed to `fit` if `outcomes` is None.
    """
    decision = pipeline.predictor.decision
    validation = pipeline.statistics.context.validation if use_validation else None
    source = "given"
    if outcomes is None or validation:
        outcomes = pipeline.sample.outcomes
        if outcomes is None:
            return None
        source = "fitted"
        outputs, class_indices = predict_rows(pipeline.predictor, pipeline.sample.data)
    is_known = ~np.isnan(outcomes[:, 0])
    if not is_known.any():
        return None
    outcomes = outcomes[is_known]

    if decision.task == "regression":
        residuals = from_scale(outputs[is_known], decision.scale) - outcomes
        r2 = float(1 - (residuals**2).mean() / (outcomes.var() or np.nan))
        performance = ModelPerformance("r2", r2, source, None)
    else:
        true_classes = get_true_class_indices(decision, outcomes)
        accuracy = float((true_classes == class_indices[is_known]).mean())
        majority_fraction = float(np.bincount(true_classes).max() / len(true_classes))
        performance = ModelPerformance("accuracy", accuracy, source, majority_fraction)
    if validation:
        return performance._replace(value=validation.value, on="held-out")
    return performance


def find_underrepresented_values(
    pipeline: ExplanationPipeline,
    feature_table: pd.DataFrame,
    class_indices: np.ndarray,
    phrases: PhraseFormatter,
) -> list[str]:
    """Name the predictions and levels that are frequent in training and nearly absent here."""
    decision = pipeline.predictor.decision
    labels = []
    if pipeline.statistics.context.comparison_group_label is None:
        background_outputs = pipeline.attributor.problem.background_outputs
        background_classes = decision.select_class_index(background_outputs)
        for class_index in _find_underrepresented_codes(background_classes, class_indices):
            labels.append(
                phrases.messages.predicted(phrases.claim(decision.class_labels[class_index]))
            )
    for name, column in pipeline.space.schema.items():
        if not column.levels:
            continue
        training_codes = column.to_level_codes(pipeline.sample.feature_table[name])
        observed_codes = column.to_level_codes(feature_table[name])
        for code in _find_underrepresented_codes(training_codes, observed_codes):
            level = phrases.format_value(name, column.levels[code])
            labels.append(phrases.messages.noun_plain(phrases.formatter.name(name), level))
    return labels


def _find_underrepresented_codes(training_codes: np.ndarray, codes: np.ndarray) -> list[int]:
    """Return the codes that occur at most a twentieth as often as expected, ignoring code -1."""
    training_counts = np.bincount(training_codes + 1)[1:]
    level_count = len(training_counts)
    expected_counts = training_counts * len(codes) / len(training_codes)
    observed_counts = np.bincount(codes + 1, minlength=level_count + 1)[1 : level_count + 1]
    is_underrepresented = (
        (expected_counts >= MIN_EXPECTED_COUNT)
        & (observed_counts <= expected_counts / 20)
        & (training_counts >= MIN_DISCLOSURE_COUNT)
    )
    return np.flatnonzero(is_underrepresented).tolist()
