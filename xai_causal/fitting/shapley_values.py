"""The Shapley values of many rows, without argumentation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.progress import create_progress_bar
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.chunks import iter_evaluated_chunks
from xai_causal.models.predictor import Predictor

MAX_CHUNK_ROWS = 4096


class ShapleyChunk(NamedTuple):
    """Results for a chunk. `values` and `standard_errors` are (rows, features, outputs)."""

    outputs: np.ndarray
    class_indices: np.ndarray
    values: np.ndarray
    standard_errors: np.ndarray


def compute_shapley_frame(
    predictor: Predictor,
    attributor: Attributor,
    rows: pd.DataFrame,
    index: pd.Index,
    scored_class: object,
    jobs: int | None,
) -> pd.DataFrame:
    """Return the Shapley value of each row and feature, by default for the predicted class."""
    decision = predictor.decision
    output_index = decision.resolve_output_index(scored_class, default=0)
    uses_predicted_class = scored_class is None and decision.task == "multiclass"
    feature_names = list(attributor.problem.feature_groups.columns_by_feature)
    blocks = [np.empty((0, len(feature_names)))]
    for chunk in iter_shapley_chunks(predictor, attributor, rows, jobs):
        output_indices = chunk.class_indices if uses_predicted_class else output_index
        blocks.append(chunk.values[np.arange(len(chunk.values)), :, output_indices])
    return pd.DataFrame(np.concatenate(blocks), index=index, columns=feature_names)


def iter_shapley_chunks(
    predictor: Predictor,
    attributor: Attributor,
    rows: pd.DataFrame,
    jobs: int | None = None,
    *,
    progress: bool = False,
) -> Iterator[ShapleyChunk]:
    """Yield the results in row order, computed on `jobs` threads."""
    chunks = iter_evaluated_chunks(
        attributor.engine, rows, max_chunk_rows=MAX_CHUNK_ROWS, jobs=jobs
    )
    with create_progress_bar("Measuring", len(rows), show=progress) as progress_bar:
        for row_slice, evaluation, (values, standard_errors) in chunks:
            class_indices = predictor.decision.predict_class_indices(
                predictor.model, rows.iloc[row_slice], evaluation.outputs
            )
            progress_bar.update(len(values))
            yield ShapleyChunk(
                outputs=evaluation.outputs,
                class_indices=class_indices,
                values=attributor.expand_to_features(values, axis=1),
                standard_errors=attributor.expand_to_features(standard_errors, axis=1),
            )
