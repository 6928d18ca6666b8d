"""Makes the outcomes that a caller passes, instead of those from fit, back the arguments."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.argumentation.arguments import build_similar_row_index
from xai_causal.argumentation.pipeline import (
    MAX_HOLDOUT_ROWS,
    ExplanationPipeline,
    compute_holdout_backing,
)
from xai_causal.effects.sample import TrainingSample

# With fewer rows the tests have so little power that real effects would be called unconfirmed.
MIN_BACKING_ROWS = 100
MIN_ROWS_PER_FEATURE = 3
MIN_MINORITY_ROWS = 10  # rows whose outcome is not the most frequent one


class BackingSource(NamedTuple):
    """The rows whose outcomes decide each feature's backing."""

    on: Literal["given", "fitted"] | None  # None if there are no such rows
    rows: int
    given_rows: int  # the given rows with a known outcome
    min_rows: int  # the number of those that the tests need


def apply_given_outcomes(
    pipeline: ExplanationPipeline, rows: pd.DataFrame, outcomes: np.ndarray | None
) -> tuple[ExplanationPipeline, BackingSource]:
    """Return a pipeline whose verdicts and evidence come from `rows`, if they suffice for tests."""
    known_outcomes = _select_known_outcomes(outcomes)
    given_count = len(known_outcomes)
    min_count = max(MIN_BACKING_ROWS, MIN_ROWS_PER_FEATURE * len(pipeline.space.schema))
    if outcomes is None or given_count < min_count or _is_nearly_constant(known_outcomes):
        fitted_count = len(_select_known_outcomes(pipeline.sample.outcomes))
        on: Literal["fitted"] | None = "fitted" if fitted_count else None
        return pipeline, BackingSource(on, fitted_count, given_count, min_count)

    source = BackingSource("given", min(given_count, MAX_HOLDOUT_ROWS), given_count, min_count)
    if _is_training_sample(pipeline.sample, rows, outcomes):  # the verdicts of `explain` apply
        return pipeline, source

    backing = compute_holdout_backing(pipeline, rows, outcomes)
    context = pipeline.statistics.context
    # A leak in the training rows has shaped the model, so its caution stays.
    leaks = [*context.leaks, *(tuple(sorted(item.leak)) for item in backing.values() if item.leak)]
    given_sample = replace(pipeline.sample, data=rows, outcomes=outcomes, weights=None)
    statistics = replace(
        pipeline.statistics,
        context=replace(context, has_outcomes=True, leaks=tuple(dict.fromkeys(leaks))),
        backing=backing,
        similar_rows=build_similar_row_index(given_sample),
    )
    return replace(pipeline, statistics=statistics), source


def describe_backing_source(source: BackingSource, template_directory: TemplateDirectory) -> str:
    """Return the sentences that say which rows back the arguments, or "" without any outcomes."""
    messages = get_message_catalog("backing", template_directory)
    sentences = []
    if source.on != "given" and source.given_rows:
        is_too_short = source.given_rows < source.min_rows
        sentences.append(messages.too_few(source.min_rows) if is_too_short else messages.uniform())
    if source.on == "given":
        sentences.append(messages.on_given_rows(f"{source.rows:,}"))
    elif source.on == "fitted":
        sentences.append(messages.on_fitted_rows(f"{source.rows:,}"))
    return " ".join(sentences)


def _select_known_outcomes(outcomes: np.ndarray | None) -> np.ndarray:
    return np.empty((0, 1)) if outcomes is None else outcomes[~np.isnan(outcomes[:, 0])]


def _is_nearly_constant(outcomes: np.ndarray) -> bool:
    labels = outcomes.argmax(axis=1) if outcomes.shape[1] > 1 else outcomes[:, 0]
    _, counts = np.unique(labels, return_counts=True)
    return len(labels) - counts.max() < MIN_MINORITY_ROWS


def _is_training_sample(sample: TrainingSample, rows: pd.DataFrame, outcomes: np.ndarray) -> bool:
    return (
        sample.outcomes is not None
        and np.array_equal(sample.outcomes, outcomes, equal_nan=True)
        and sample.data.reset_index(drop=True).equals(rows.reset_index(drop=True))
    )
