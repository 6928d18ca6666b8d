"""The engines for models whose raw margin is additive: linear models and tree ensembles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from xai_causal.attribution.adaptive_sampling import AdaptiveSampler
from xai_causal.attribution.encoding import (
    CHECK_SAMPLE_COUNT,
    EncodedBatch,
    PipelineEncoder,
    PipelineSteps,
    fit_columnwise_encoder,
)
from xai_causal.attribution.engine import CoalitionValues, ShapleyProblem, ShapleyValues, logger
from xai_causal.attribution.linear import LinearModel, LinearShapley, build_linear_evaluator
from xai_causal.attribution.margin_permutation import MarginEvaluator, MarginPermutationSolver
from xai_causal.attribution.masker import FrameMasker
from xai_causal.attribution.output_transform import OutputTransform, fit_output_transform
from xai_causal.attribution.permutation import PermutationEngine
from xai_causal.attribution.permutation_plan import (
    sample_background_indices,
    sample_permutation_ranks,
    stack_antithetic_ranks,
)
from xai_causal.attribution.specialized import Solver, SpecializedEngine
from xai_causal.attribution.tolerance import Tolerance
from xai_causal.attribution.verifier import Verifier
from xai_causal.models.adapter import get_final_estimator
from xai_causal.models.libraries import get_adapter

if TYPE_CHECKING:  # at run time the tree modules are imported late, because they load numba
    from xai_causal.attribution.trees.ensemble import TreeEnsemble

# One round has about a quarter of shap's error. Only imprecise rows get the later rounds.
LINEAR_PAIRS = 160
LINEAR_ROUNDS = 3
TREE_PAIRS = 128
TREE_ROUNDS = 8
MIN_TRAVERSALS = 80  # per round; every tree is traversed at least once
TRAVERSAL_ROUNDS = 4
MAX_SPLIT_MASKS = 32_000_000  # nodes x traversals per tree, 8 bytes each
MAX_PATTERNS = 8_000_000
MAX_PATTERNS_PER_TREE = 20_000  # above this, sampling is much faster
MAX_LEAF_ROUNDS = 600_000  # leaves x rounds, 256 bytes each

type AdditiveModel = LinearModel | TreeEnsemble


class ExactShapley(Protocol):
    """An exact algorithm for the raw margins, which are on the last axis of its results."""

    def compute_shapley_values(self, matrix: np.ndarray) -> np.ndarray: ...

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return v(S) minus the value of the empty coalition, (coalitions, margins)."""


@dataclass(frozen=True, eq=False)
class ExactSolver:
    """The solver for a model whose output is its raw margin."""

    problem: ShapleyProblem
    exact_shapley: ExactShapley

    @property
    def elements_per_row(self) -> int:
        return len(self.problem.features) * len(self.problem.baseline)

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        values = self.exact_shapley.compute_shapley_values(batch.matrix)
        return ShapleyValues(values, np.zeros_like(values))

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        gains = self.exact_shapley.compute_coalition_gains(batch.matrix, row_indices, masks)
        means = self.problem.baseline + gains
        return CoalitionValues(means, np.zeros_like(means), means[:, None])


@dataclass(frozen=True, eq=False)
class _ParsedAdditiveModel:
    encoder: PipelineEncoder
    additive_model: AdditiveModel  # already scaled by the factors of `output_transform`
    output_transform: OutputTransform
    tolerance: Tolerance

    @property
    def feature_indices(self) -> np.ndarray:
        return self.encoder.feature_indices

    def encode_rows(self, rows: pd.DataFrame) -> np.ndarray:
        return self.encoder.encode_rows(rows)

    def encode_and_score(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix, outputs, mismatch_mask = self.encoder.encode_and_score(rows)
        return matrix, outputs, mismatch_mask | self.find_mismatches(self(matrix), outputs)

    def find_mismatches(self, parsed_outputs: np.ndarray, model_outputs: np.ndarray) -> np.ndarray:
        return self.tolerance.find_mismatches(parsed_outputs, model_outputs)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        margins = self.additive_model.compute_raw_margins(matrix)
        return self.output_transform(margins + self.output_transform.intercepts)


def build_additive_engine(
    permutation_engine: PermutationEngine, rng: np.random.Generator
) -> SpecializedEngine | None:
    """Return a linear or tree engine, or None if no additive model reproduces the outputs."""
    problem = permutation_engine.problem
    parsed = _parse_model(problem, rng)
    if parsed is None:
        return None
    encoder, additive_model = parsed
    del parsed  # so that the unscaled leaf values can be freed
    model_name = type(get_final_estimator(problem.model.adapter.estimator)).__name__
    background_matrix = encoder.encode_rows(problem.background)

    masked_matrix, masked_outputs = _sample_masked_rows(problem, encoder, background_matrix, rng)
    margins = additive_model.compute_raw_margins(np.vstack([background_matrix, masked_matrix]))
    outputs = np.vstack([problem.background_outputs, masked_outputs])
    transform_fit = fit_output_transform(
        margins, outputs, problem.model.output_spec.scale, Tolerance.from_problem(problem)
    )
    if transform_fit is None:
        logger.warning(
            "Using a slower engine, because the trees or coefficients of %s do not reproduce "
            "its outputs.",
            model_name,
        )
        return None
    transform, tolerance = transform_fit
    additive_model = additive_model.scale_outputs(transform.factors)
    parsed_model = _ParsedAdditiveModel(encoder, additive_model, transform, tolerance)
    verifier = Verifier(problem, encoder, parsed_model)
    if not verifier.accepts_background():
        logger.warning(
            "Using a slower engine, because the parsed model differs from %s on masked "
            "reference rows.",
            model_name,
        )
        return None

    scaled_margins = margins[: len(background_matrix)] @ transform.factors
    factory = _SolverFactory(
        permutation_engine=permutation_engine,
        background_matrix=background_matrix,
        background_margins=scaled_margins + transform.intercepts,
        output_transform=transform,
        rng=rng,
    )
    if isinstance(additive_model, LinearModel):
        named_solver = factory.build_linear_solver(additive_model, encoder.feature_indices)
    else:
        named_solver = factory.build_tree_solver(additive_model)
    if named_solver is None:
        return None
    name, solver = named_solver
    return SpecializedEngine(name, permutation_engine, encoder, solver, verifier, parsed_model)


def _parse_model(
    problem: ShapleyProblem, rng: np.random.Generator
) -> tuple[PipelineEncoder, AdditiveModel] | None:
    """Return the model as column-wise preprocessing and an additive model, if it has that form."""
    pipeline = PipelineSteps.from_model(problem.model.source)
    output_spec = problem.model.output_spec
    # The leaves of a multi-output model mix the classes of all its outputs.
    is_multi_output_multiclass = output_spec.output is not None and len(problem.baseline) > 1
    if output_spec.output_kind == "labels" or is_multi_output_multiclass:
        return None
    structure = get_adapter(pipeline.final_estimator).extract_structure()
    if not structure:
        return None
    encoder = fit_columnwise_encoder(
        problem, pipeline, len(pipeline.steps), structure.to_matrix, rng
    )
    if encoder is None:
        return None
    if structure.weights is not None:
        return encoder, LinearModel(structure.weights)

    from xai_causal.attribution.trees.ensemble import TreeEnsemble

    return encoder, TreeEnsemble.from_trees(structure.trees, encoder.feature_indices)


def _sample_masked_rows(
    problem: ShapleyProblem, encoder: PipelineEncoder, matrix: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return random masked rows of the encoded background `matrix`, and the model's outputs."""
    foreground_indices, background_indices = rng.integers(len(matrix), size=(2, CHECK_SAMPLE_COUNT))
    masks = rng.random((CHECK_SAMPLE_COUNT, len(problem.features))) < 0.5
    masker = FrameMasker(problem, problem.background, problem.background)
    outputs = masker.compute_outputs(foreground_indices, background_indices, masks)
    column_masks = masks[:, encoder.feature_indices]
    return np.where(column_masks, matrix[foreground_indices], matrix[background_indices]), outputs


@dataclass(frozen=True, eq=False)
class _SolverFactory:
    """Selects the solver of an additive model. Its public methods also return the engine name."""

    permutation_engine: PermutationEngine
    background_matrix: np.ndarray  # (background rows, encoded columns)
    background_margins: np.ndarray  # (background rows, margins), with factors and intercepts
    output_transform: OutputTransform
    rng: np.random.Generator

    @property
    def problem(self) -> ShapleyProblem:
        return self.permutation_engine.problem

    def build_linear_solver(
        self, model: LinearModel, feature_indices: np.ndarray
    ) -> tuple[str, Solver] | None:
        exact_shapley = LinearShapley(
            weights=model.weights,
            feature_membership=np.eye(len(self.problem.features))[feature_indices],
            background_means=self.problem.background_weights @ self.background_matrix,
        )
        if self.output_transform.is_identity:
            return "exact linear", ExactSolver(self.problem, exact_shapley)
        # A softmax multiplies the work by the number of classes, and float32 halves it.
        is_probability = self.output_transform.link == "softmax" and not self.output_transform.scale
        dtype = np.float32 if is_probability else np.float64
        build_evaluator = partial(build_linear_evaluator, exact_shapley, dtype=dtype)
        return "linear walks", self._build_margin_solver(
            exact_shapley, build_evaluator, LINEAR_PAIRS, LINEAR_ROUNDS
        )

    def build_tree_solver(self, trees: TreeEnsemble) -> tuple[str, Solver] | None:
        from xai_causal.attribution.trees.leaf_intervals import TreeMarginEvaluator
        from xai_causal.attribution.trees.patterns import build_pattern_shapley

        exact_shapley = build_pattern_shapley(
            trees,
            feature_count=len(self.problem.features),
            background_matrix=self.background_matrix,
            background_weights=self.problem.background_weights,
            max_patterns=min(MAX_PATTERNS, MAX_PATTERNS_PER_TREE * max(100, len(trees.roots))),
        )
        if self.output_transform.is_identity:
            if exact_shapley is None:
                return "tree descent", self._build_sampled_tree_solver(trees)
            return "exact trees", ExactSolver(self.problem, exact_shapley)
        if exact_shapley is None:
            return None

        build_evaluator = partial(TreeMarginEvaluator, exact_shapley.paths)
        round_count = min(TREE_ROUNDS, MAX_LEAF_ROUNDS // max(1, exact_shapley.paths.leaf_count))
        return "tree walks", self._build_margin_solver(
            exact_shapley, build_evaluator, TREE_PAIRS, round_count
        )

    def _build_sampled_tree_solver(self, trees: TreeEnsemble) -> Solver:
        from xai_causal.attribution.trees.sampled import build_sampled_tree_solver

        max_repeats = max(1, MAX_SPLIT_MASKS // len(trees.nodes))
        traversal_count = self.problem.permutation_pair_count or MIN_TRAVERSALS
        repeat_count = min(max_repeats, math.ceil(traversal_count / len(trees.roots)))
        round_count = min(TRAVERSAL_ROUNDS, max_repeats // repeat_count)
        solvers = [
            build_sampled_tree_solver(
                self.problem, trees, self.background_matrix, repeat_count, self.rng
            )
            for _ in range(round_count)
        ]
        return AdaptiveSampler(self.problem, solvers)

    def _build_margin_solver(
        self,
        exact_shapley: ExactShapley,
        build_evaluator: Callable[[np.ndarray, np.ndarray], MarginEvaluator],
        pair_count: int,
        round_count: int,
    ) -> Solver:
        """`build_evaluator` takes the encoded background sample and the permutation ranks."""
        problem = self.problem
        if problem.permutation_pair_count:
            pair_count = problem.permutation_pair_count
            round_count = 1
        main_effects = self.permutation_engine.main_effects
        solvers = []
        for _ in range(round_count):
            indices, weights = sample_background_indices(
                problem, main_effects, pair_count, self.rng
            )
            ranks = sample_permutation_ranks(problem, pair_count, self.rng)
            solver = MarginPermutationSolver(
                evaluator=build_evaluator(self.background_matrix[indices], ranks),
                output_transform=self.output_transform,
                baseline=problem.baseline,
                background_margins=self.background_margins[indices],
                weights=weights,
                ranks=stack_antithetic_ranks(ranks),
            )
            solvers.append(solver)
        return AdaptiveSampler(problem, solvers, exact_shapley.compute_shapley_values)
