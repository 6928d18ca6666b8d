"""The attributions and the strongest argument of many rows, stored as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal._utils.progress import create_progress_bar
from xai_causal.argumentation.arguments import Argument
from xai_causal.argumentation.attribution_batch import AttributionBatch
from xai_causal.argumentation.builder import ExplanationBuilder, iter_attribution_batches
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.row_batch import RowBatch


@dataclass(frozen=True, eq=False)
class AttributionTable:
    outputs: np.ndarray  # (rows, outputs)
    class_indices: np.ndarray  # (rows,), the predicted classes
    effects: np.ndarray  # (rows, features, outputs)
    standard_errors: np.ndarray  # (rows, features, outputs)
    top_arguments: list[Argument | None]  # each row's strongest argument for its prediction

    @cached_property
    def direct_effects(self) -> np.ndarray:
        """The Shapley values of each row's predicted class: (rows, features)."""
        row_count, _, output_count = self.effects.shape
        output_indices = self.class_indices if output_count > 1 else np.zeros(row_count, int)
        return self.effects[np.arange(row_count), :, output_indices].astype(float)


def compute_attribution_table(
    pipeline: ExplanationPipeline, rows: pd.DataFrame, progress: bool
) -> AttributionTable:
    tables = []
    with create_progress_bar("Surveying", len(rows), show=progress) as progress_bar:
        for _, batch in iter_attribution_batches(
            pipeline, RowBatch.from_frame(pipeline.space, rows)
        ):
            row_count = len(batch.class_indices)
            arguments_by_row = map(ExplanationBuilder(batch).build_arguments, range(row_count))
            tables.append(tabulate_batch(batch, arguments_by_row))
            progress_bar.update(row_count)
    return concatenate_tables(tables)


def tabulate_batch(
    batch: AttributionBatch, arguments_by_row: Iterable[Sequence[Argument]]
) -> AttributionTable:
    """Return what summaries need of `batch`. Each row's arguments are strongest first."""
    return AttributionTable(
        outputs=batch.outputs,
        class_indices=np.array(batch.class_indices),
        effects=batch.effects_by_output.astype("f4"),
        standard_errors=batch.errors_by_output.astype("f4"),
        top_arguments=[
            next((argument for argument in arguments if argument.side == "for"), None)
            for arguments in arguments_by_row
        ],
    )


def concatenate_tables(tables: Sequence[AttributionTable]) -> AttributionTable:
    return AttributionTable(
        outputs=np.concatenate([table.outputs for table in tables]),
        class_indices=np.concatenate([table.class_indices for table in tables]),
        effects=np.concatenate([table.effects for table in tables]),
        standard_errors=np.concatenate([table.standard_errors for table in tables]),
        top_arguments=[argument for table in tables for argument in table.top_arguments],
    )
