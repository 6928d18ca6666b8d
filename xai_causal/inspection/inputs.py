"""The input handling that the overview and the audit share."""

import numpy as np
import pandas as pd

from xai_causal._utils.types import VectorLike
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.errors import XaiCausalError
from xai_causal.fitting.fit_input import select_outcome_column, validate_row_vector
from xai_causal.fitting.outcomes import convert_to_model_labels, encode_outcomes
from xai_causal.models.decision import DecisionRule
from xai_causal.models.predictor import Predictor
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter


def get_max_sample_size(pipeline: ExplanationPipeline) -> int:
    """Return the number of rows to attribute. More rows would hardly change the means."""
    return 10_000 if pipeline.attributor.engine.parsed_model else 2_000


def sample_row_indices(row_count: int, max_count: int) -> np.ndarray:
    """Return the ascending indices of all rows, or of a seeded sample of `max_count` of them."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:max_count])


def predict_rows(predictor: Predictor, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the outputs and the predicted class indices of a non-empty table."""
    if not len(rows):
        raise XaiCausalError("X must have at least 1 row, got no rows.")
    return predictor.predict_rows(rows)


def encode_true_outcomes(
    predictor: Predictor, input_rows: pd.DataFrame, y: VectorLike | None
) -> np.ndarray | None:
    """Return `y` as the outputs of a perfect model, (rows, outputs), with NaN where unknown."""
    if y is None:
        return None
    outcome_column = select_outcome_column(y, predictor.output)[0]
    outcomes = validate_row_vector("y", outcome_column, input_rows, len(input_rows))
    return encode_outcomes(convert_to_model_labels(outcomes, predictor.model), predictor.decision)


def get_true_class_indices(decision: DecisionRule, outcomes: np.ndarray) -> np.ndarray:
    """Return the class index of each encoded outcome."""
    return outcomes.argmax(axis=1) if decision.threshold is None else outcomes[:, 0] == 1


def build_phrase_formatter(context: ExplanationContext, largest_effect: float) -> PhraseFormatter:
    """Build a formatter for means, whose probabilities get one more decimal than a single row's."""
    formatter = ValueFormatter(context, largest_effect)
    if context.decision.has_probability_scores:
        formatter.decimals += 1
    return PhraseFormatter(formatter, context.template_directory)
