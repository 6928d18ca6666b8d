"""A model-specific engine, which falls back to permutation sampling for mismatched rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
import pandas as pd

from xai_causal._utils.types import JsonObject
from xai_causal.attribution.encoding import EncodedBatch, PipelineEncoder
from xai_causal.attribution.engine import (
    BatchEvaluation,
    CoalitionValues,
    MainEffects,
    ParsedModel,
    ShapleyValues,
    enforce_efficiency,
    logger,
)
from xai_causal.attribution.permutation import PermutationEngine
from xai_causal.attribution.verifier import Verifier

MAX_CHUNK_ELEMENTS = 250_000  # of a solver's largest array, which then fits in the CPU cache
MAX_BATCH_ELEMENTS = 4_000_000  # of the encoded matrix


class Solver(Protocol):
    """A Shapley algorithm on encoded rows."""

    @property
    def elements_per_row(self) -> int:
        """The size of the solver's largest array, per row of a batch."""

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues: ...

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues: ...


@dataclass(frozen=True, eq=False)
class ChunkedSolver:
    """Runs a solver on a batch of any size, in chunks that bound the memory use."""

    solver: Solver

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        if len(batch.outputs) <= self._chunk_size:
            return self.solver.compute_shapley_values(batch)
        results = [
            self.solver.compute_shapley_values(batch.take_rows(chunk))
            for chunk in self._iter_chunks(batch)
        ]
        return ShapleyValues(
            values=np.concatenate([result.values for result in results]),
            errors=np.concatenate([result.errors for result in results]),
        )

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        """`row_indices` must be sorted and contain every row of `batch`."""
        results = []
        for chunk in self._iter_chunks(batch):
            in_chunk = (row_indices >= chunk.start) & (row_indices < chunk.stop)
            result = self.solver.evaluate_coalitions(
                batch.take_rows(chunk), row_indices[in_chunk] - chunk.start, masks[in_chunk]
            )
            results.append(result)
        return CoalitionValues(
            means=np.concatenate([result.means for result in results]),
            errors=np.concatenate([result.errors for result in results]),
            samples=np.concatenate([result.samples for result in results]),
            weights=results[0].weights,
        )

    @property
    def _chunk_size(self) -> int:
        return max(1, MAX_CHUNK_ELEMENTS // self.solver.elements_per_row)

    def _iter_chunks(self, batch: EncodedBatch) -> Iterator[slice]:
        chunk_size = self._chunk_size
        for start in range(0, len(batch.outputs), chunk_size):
            yield slice(start, start + chunk_size)


@dataclass(frozen=True, eq=False)
class SpecializedEngine:
    name: str
    permutation_engine: PermutationEngine
    encoder: PipelineEncoder
    solver: Solver
    verifier: Verifier
    parsed_model: ParsedModel | None = None  # None if the solver calls the original model

    @property
    def main_effects(self) -> MainEffects:
        return self.permutation_engine.main_effects

    @property
    def max_batch_rows(self) -> int:
        return max(1, MAX_BATCH_ELEMENTS // len(self.encoder.feature_indices))

    def get_state(self) -> JsonObject:
        return self.permutation_engine.get_state()

    def evaluate_batch(self, rows: pd.DataFrame) -> SpecializedEvaluation:
        matrix, outputs, mismatch_mask = (self.parsed_model or self.encoder).encode_and_score(rows)
        mismatch_mask |= self.verifier.find_mismatches(rows)
        if mismatch_mask.any():
            _warn_once_of_row_fallback(self.name)
        fallback_evaluations = {
            row_index: self.permutation_engine.evaluate_batch(rows.iloc[[row_index]])
            for row_index in np.flatnonzero(mismatch_mask).tolist()
        }
        # These call the model, which `compute_shapley_values` must not do; see `parsed_model`.
        fallback_values = {
            row_index: evaluation.compute_shapley_values()
            for row_index, evaluation in fallback_evaluations.items()
        }
        return SpecializedEvaluation(
            solver=ChunkedSolver(self.solver),
            baseline=self.permutation_engine.problem.baseline,
            batch=EncodedBatch(rows, np.arange(len(rows)), matrix, outputs),
            fallback_evaluations=fallback_evaluations,
            fallback_values=fallback_values,
        )


@cache
def _warn_once_of_row_fallback(engine_name: str) -> None:
    logger.warning(
        "The engine %r could not be verified on some rows, which use the slower engine 'walks'. "
        "This is logged once.",
        engine_name,
    )


@dataclass(frozen=True, eq=False)
class SpecializedEvaluation:
    solver: ChunkedSolver
    baseline: np.ndarray
    batch: EncodedBatch
    fallback_evaluations: Mapping[int, BatchEvaluation]  # by the index of a mismatched row
    fallback_values: Mapping[int, ShapleyValues]

    @property
    def outputs(self) -> np.ndarray:
        return self.batch.outputs

    def compute_shapley_values(self) -> ShapleyValues:
        values, errors = self.solver.compute_shapley_values(self.batch)
        variances = (values != 0) * errors**2 + 1e-12 * values**2
        values = enforce_efficiency(values, variances, self.outputs - self.baseline)
        for row_index, fallback in self.fallback_values.items():
            values[row_index] = fallback.values[0]
            errors[row_index] = fallback.errors[0]
        return ShapleyValues(values, errors)

    def evaluate_coalitions(self, row_indices: np.ndarray, masks: np.ndarray) -> CoalitionValues:
        result = self.solver.evaluate_coalitions(self.batch, row_indices, masks)
        for row_index, evaluation in self.fallback_evaluations.items():
            is_row = row_indices == row_index
            fallback = evaluation.evaluate_coalitions(np.zeros(is_row.sum(), int), masks[is_row])
            result.means[is_row] = fallback.means
            result.errors[is_row] = fallback.errors
            result.samples[is_row] = np.nan  # no interactions are reported for these rows
        return result
