"""The column-wise preprocessing steps of a Pipeline, which can run once per row before masking.

Nothing is assumed about a step. The feature of each encoded column is found by perturbing the
inputs, and masking after the steps is checked against masking before them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.masker import FrameMasker
from xai_causal.models.adapter import get_estimator
from xai_causal.models.inputs import wrap_model_errors
from xai_causal.models.libraries import get_adapter
from xai_causal.models.wrapper import ModelWrapper

MAX_ENCODED_COLUMNS = 4_000  # the encoded background is a dense matrix
CHECK_SAMPLE_COUNT = 500
# These hold the estimator of a TransformedTargetRegressor and of a threshold classifier.
_INNER_ESTIMATOR_ATTRIBUTES = ("regressor_", "estimator_")


class Transformer(Protocol):
    def transform(self, inputs: Any, /) -> Any: ...


class PipelineSteps(NamedTuple):
    """A model, flattened into its transformers and its final estimator."""

    steps: list[Transformer]
    final_estimator: Any
    is_plain_pipeline: bool  # whether the model only applies them in sequence

    @classmethod
    def from_model(cls, source: Any) -> PipelineSteps:
        model = get_estimator(source)
        if model is not source:
            return cls.from_model(model)._replace(is_plain_pipeline=False)
        is_sklearn = type(model).__module__.startswith("sklearn.")
        if is_sklearn and type(model).__name__ == "FrozenEstimator":
            return cls.from_model(model.estimator)
        if hasattr(model, "best_estimator_"):
            inner = cls.from_model(model.best_estimator_)
            return inner._replace(is_plain_pipeline=inner.is_plain_pipeline and is_sklearn)
        if isinstance(getattr(model, "steps", None), list):
            *leading_steps, final_step = (step for _, step in model.steps)
            transformers = [step for step in leading_steps if hasattr(step, "transform")]
            inner = cls.from_model(final_step)
            return cls(
                steps=transformers + inner.steps,
                final_estimator=inner.final_estimator,
                is_plain_pipeline=inner.is_plain_pipeline and is_sklearn,
            )
        if is_sklearn and not hasattr(model, "estimators_"):
            for name in _INNER_ESTIMATOR_ATTRIBUTES:
                if hasattr(model, name):
                    return cls.from_model(getattr(model, name))._replace(is_plain_pipeline=False)
        return cls(steps=[], final_estimator=model, is_plain_pipeline=True)

    def score_input(self, model: ModelWrapper, inputs: Any) -> np.ndarray:
        """Return the model's outputs for the first step's `inputs`. Needs `is_plain_pipeline`."""
        adapter = get_adapter(self.final_estimator)
        return model.score_with_adapter(adapter, apply_transformers(self.steps, inputs))


def apply_transformers(steps: Sequence[Transformer], inputs: Any) -> Any:
    with wrap_model_errors():
        for step in steps:
            inputs = step.transform(inputs)
    return inputs


class EncodedBatch(NamedTuple):
    """The rows `row_indices` of `source`, encoded and scored."""

    source: pd.DataFrame
    row_indices: np.ndarray
    matrix: np.ndarray  # (rows, encoded columns)
    outputs: np.ndarray  # (rows, outputs), of the original model
    control_variates: np.ndarray | None = None  # the exact Shapley values of the raw margins

    @property
    def rows(self) -> pd.DataFrame:
        if len(self.row_indices) == len(self.source):
            return self.source
        return self.source.iloc[self.row_indices]

    def take_rows(self, selection: slice | np.ndarray) -> EncodedBatch:
        control_variates = self.control_variates
        return EncodedBatch(
            source=self.source,
            row_indices=self.row_indices[selection],
            matrix=self.matrix[selection],
            outputs=self.outputs[selection],
            control_variates=None if control_variates is None else control_variates[selection],
        )


@dataclass(frozen=True, eq=False)
class PipelineEncoder:
    """The leading steps of a model, as a function from rows to a dense matrix."""

    model: ModelWrapper
    steps: list[Transformer]
    remaining_steps: PipelineSteps
    to_matrix: Callable[[Any], np.ndarray]
    # `fit_columnwise_encoder` sets these two, which are (encoded columns,). A column that was
    # constant at fit has feature index 0, and any other column has the constant value infinity.
    feature_indices: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    constant_values: np.ndarray = field(default_factory=lambda: np.empty(0))

    def encode_and_score(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the matrix, the outputs, and a mask of the rows that change a constant column.

        The feature of such a column is unknown, so those rows cannot be masked after encoding.
        """
        stacked = self.model.apply_by_dtype(self._stack_encoding_and_outputs, rows)
        matrix = np.ascontiguousarray(stacked[:, : len(self.feature_indices)])
        outputs = stacked[:, len(self.feature_indices) :]
        is_constant = ~np.isinf(self.constant_values)
        is_unchanged = are_equal(matrix[:, is_constant], self.constant_values[is_constant])
        return matrix, outputs, ~is_unchanged.all(axis=1)

    def transform_rows(self, rows: pd.DataFrame) -> Any:
        """Return the output of the steps in its native container."""
        return apply_transformers(self.steps, self.model.input_spec.prepare_input(rows))

    def encode_rows(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the output of the steps as a matrix, (rows, encoded columns)."""
        return self.model.apply_by_dtype(
            lambda group: self.to_matrix(self.transform_rows(group)), rows
        )

    def _stack_encoding_and_outputs(self, rows: pd.DataFrame) -> np.ndarray:
        transformed = self.transform_rows(rows)
        if self.remaining_steps.is_plain_pipeline:
            outputs = self.remaining_steps.score_input(self.model, transformed)
        else:
            outputs = self.model(rows)
        return np.hstack([self.to_matrix(transformed), outputs])


def are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare elementwise without an absolute tolerance, since a column may have any unit."""
    return np.isclose(first, second, rtol=1e-13, atol=0, equal_nan=True)


def build_bit_masks(feature_count: int) -> np.ndarray:
    """Return a mask per bit of the feature indices, so any two features differ in some mask."""
    bits = np.arange(max(1, feature_count - 1).bit_length())
    return (np.arange(feature_count) >> bits[:, None] & 1).astype(bool)


def fit_columnwise_encoder(
    problem: ShapleyProblem,
    pipeline: PipelineSteps,
    step_count: int,
    to_matrix: Callable[[Any], np.ndarray],
    rng: np.random.Generator,
) -> PipelineEncoder | None:
    """Return an encoder of the first `step_count` steps.

    Return None if an encoded column depends on several features, or if there are too many columns.
    """
    remaining_steps = pipeline._replace(steps=pipeline.steps[step_count:])
    encoder = PipelineEncoder(
        problem.model, pipeline.steps[:step_count], remaining_steps, to_matrix
    )
    if encoder.encode_rows(problem.background[:2]).shape[1] > MAX_ENCODED_COLUMNS:
        return None
    feature_count = len(problem.features)
    rows = problem.background
    if rows is not problem.training_sample:
        rows = pd.concat([rows, problem.training_sample], ignore_index=True)
    matrix = encoder.encode_rows(rows)
    first_row = matrix[0]
    differs = ~are_equal(matrix, first_row)
    constant_values = np.where(differs.any(axis=0), np.inf, first_row)

    # Each column has a probe row in which it differs from the first row. The bit masks under which
    # the probe changes the column are the binary digits of the column's feature index.
    probe_indices, probe_by_column = np.unique(differs.argmax(axis=0), return_inverse=True)
    bit_masks = build_bit_masks(feature_count)
    masker = FrameMasker(problem, rows, rows, encoder.encode_rows)
    probes = masker.compute_outputs(probe_indices[:, None], np.zeros(1, int), bit_masks)
    probe_values = probes[probe_by_column, :, np.arange(matrix.shape[1])]  # (columns, bits)
    index_bits = ~are_equal(probe_values, first_row[:, None])
    feature_indices = index_bits @ (1 << np.arange(len(bit_masks)))
    if feature_indices.max() >= feature_count:
        return None

    foreground_indices, background_indices = rng.integers(len(rows), size=(2, CHECK_SAMPLE_COUNT))
    masks = rng.random((CHECK_SAMPLE_COUNT, feature_count)) < 0.5
    samples = masker.compute_outputs(foreground_indices, background_indices, masks)
    expected_samples = np.where(
        masks[:, feature_indices], matrix[foreground_indices], matrix[background_indices]
    )
    expected_probes = np.where(
        bit_masks[:, feature_indices], matrix[probe_indices, None], first_row
    )
    if not (
        are_equal(probes, expected_probes).all() and are_equal(samples, expected_samples).all()
    ):
        return None
    return replace(encoder, feature_indices=feature_indices, constant_values=constant_values)
