"""Permutation sampling for a Pipeline, with the masking done after its column-wise steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.attribution.encoding import (
    EncodedBatch,
    PipelineEncoder,
    PipelineSteps,
    fit_columnwise_encoder,
)
from xai_causal.attribution.engine import CoalitionValues, ShapleyValues
from xai_causal.attribution.masker import Masker
from xai_causal.attribution.permutation import PermutationEngine, PermutationEvaluation
from xai_causal.attribution.specialized import SpecializedEngine
from xai_causal.attribution.tolerance import Tolerance
from xai_causal.attribution.verifier import Verifier
from xai_causal.models.structure import to_float_matrix

ELEMENTS_PER_CALL = 250_000  # fits in the CPU cache


@dataclass(frozen=True, eq=False)
class EncodedPermutationSolver:
    permutation_engine: PermutationEngine
    encoder: PipelineEncoder
    background_matrix: np.ndarray  # (pairs, encoded columns)
    example_input: Any  # of the remaining steps: an array, a sparse matrix or a DataFrame

    @property
    def elements_per_row(self) -> int:
        return self.permutation_engine.elements_per_row

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        return self._evaluate_batch(batch).compute_shapley_values()

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        return self._evaluate_batch(batch).evaluate_coalitions(row_indices, masks)

    def score_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return the model's outputs, after converting `matrix` to the type of `example_input`."""
        example = self.example_input
        if isinstance(example, pd.DataFrame):
            frame = pd.DataFrame(matrix, columns=example.columns, copy=False)
            inputs = frame.astype(example.dtypes)
        else:
            inputs = matrix.astype(example.dtype, copy=False)
            if hasattr(example, "toarray"):
                inputs = type(example)(inputs)
        return self.encoder.remaining_steps.score_input(self.encoder.model, inputs)

    def _evaluate_batch(self, batch: EncodedBatch) -> PermutationEvaluation:
        masker = _MatrixMasker(self, batch.matrix)
        return PermutationEvaluation(self.permutation_engine, batch.rows, masker)


class _MatrixMasker(Masker):
    """Builds masked rows from encoded matrices."""

    def __init__(self, solver: EncodedPermutationSolver, foreground_matrix: np.ndarray) -> None:
        self._solver = solver
        self._matrix = np.vstack([solver.background_matrix, foreground_matrix])
        self._feature_indices = solver.encoder.feature_indices
        self.rows_per_call = max(1000, ELEMENTS_PER_CALL // len(self._feature_indices))
        super().__init__(
            value_codes=pd.factorize(self._matrix.ravel())[0].reshape(self._matrix.shape),
            feature_indices=self._feature_indices,
            feature_count=len(solver.permutation_engine.problem.features),
            background_count=len(solver.background_matrix),
        )

    def score_masked_rows(
        self, foreground_indices: np.ndarray, background_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        column_masks = masks.take(self._feature_indices, axis=1)
        masked_matrix = np.where(
            column_masks, self._matrix[foreground_indices], self._matrix[background_indices]
        )
        return self._solver.score_matrix(masked_matrix)


def build_encoded_permutation_engine(
    permutation_engine: PermutationEngine, rng: np.random.Generator
) -> SpecializedEngine | None:
    """Return an engine for the longest column-wise prefix of the steps, or None if none is."""
    problem = permutation_engine.problem
    pipeline = PipelineSteps.from_model(problem.model.source)
    if not pipeline.is_plain_pipeline:
        return None
    background_rows = permutation_engine.background_rows
    expected_outputs = problem.background_outputs[permutation_engine.plan.background_indices]
    for step_count in range(len(pipeline.steps), 0, -1):
        encoder = fit_columnwise_encoder(problem, pipeline, step_count, to_float_matrix, rng)
        if encoder is None:
            continue
        solver = EncodedPermutationSolver(
            permutation_engine=permutation_engine,
            encoder=encoder,
            background_matrix=encoder.encode_rows(background_rows),
            example_input=encoder.transform_rows(background_rows[:1]),
        )
        outputs = solver.score_matrix(solver.background_matrix)
        mismatch_mask = Tolerance.from_problem(problem).find_mismatches(outputs, expected_outputs)
        verifier = Verifier(problem, encoder, parsed_model=None)
        if not mismatch_mask.any() and verifier.accepts_background():
            return SpecializedEngine("encoded walks", permutation_engine, encoder, solver, verifier)
    return None
