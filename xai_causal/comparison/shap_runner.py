"""Run `shap.Explainer` with its defaults on an explainer's model, reference rows and scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.comparison.cost import CostMeter, RunCost
from xai_causal.comparison.encoding import encode_table
from xai_causal.data.casting import concat_columns
from xai_causal.explain.explainer import Explainer
from xai_causal.models.predictor import Predictor

if TYPE_CHECKING:
    import shap

MAX_BACKGROUND_ROWS = 100  # shap subsamples a larger background to this size
MAX_EXACT_COLUMNS = 10  # shap samples permutations for a wider table
DEFAULT_MAX_EVALS = 500


@dataclass(frozen=True, eq=False)
class ShapValues:
    """The result of one shap run. Only a multiclass model has more than one output."""

    features: tuple[str, ...]  # the features that the model reads
    values: np.ndarray  # (rows, features, outputs)
    baseline: np.ndarray  # (outputs,)
    algorithm: str  # "exact" or "permutation", as selected by shap
    cost: RunCost  # excludes shap's import and JIT compilation


@dataclass(frozen=True, eq=False)
class ShapRunner:
    """Computes SHAP values against a fixed background. `build_shap_runner` creates one."""

    problem: ShapleyProblem
    predictor: Predictor
    background: pd.DataFrame  # has exactly the model's input columns
    seed: int

    def precompile_kernels(self) -> None:
        """Trigger shap's JIT compilation, so that a caller can time `explain_rows` without it."""
        _precompile_shap(
            is_exact=self.background.shape[1] <= MAX_EXACT_COLUMNS,
            is_multi_output=len(self.problem.baseline) > 1,
        )

    def explain_rows(self, rows: pd.DataFrame) -> ShapValues:
        self.precompile_kernels()
        meter = CostMeter()
        model = meter.wrap_model(self.problem.model)
        with meter.measure_time():
            rows = self.predictor.conform_rows(rows)[list(self.background)]
            columns = {name: concat_columns([self.background[name], rows[name]]) for name in rows}
            encoded = encode_table(pd.DataFrame(columns))
            background_matrix, row_matrix = np.split(encoded.matrix, [len(self.background)])
            explanation, algorithm = _run_shap(
                model=lambda matrix: model(encoded.decode_matrix(matrix)),
                background=background_matrix,
                rows=row_matrix,
                seed=self.seed,
            )
        column_values = np.reshape(explanation.values, (*rows.shape, -1))
        # shap has no feature groups, so each feature gets the sum over its input columns.
        features = self.problem.features
        membership = np.equal.outer(range(len(features)), self.problem.feature_indices)
        return ShapValues(
            features=features,
            values=membership @ column_values,
            baseline=np.reshape(explanation.base_values, (len(rows), -1))[0],
            algorithm=algorithm,
            cost=meter.cost,
        )


def build_shap_runner(explainer: Explainer, *, seed: int = 0) -> ShapRunner:
    """Sample a background from the reference rows. Seed 0 reproduces shap's default sample."""
    import shap

    problem = explainer.components.attributor.problem
    if np.ptp(problem.background_weights):  # shap accepts no sample weights
        background = problem.sample_background(MAX_BACKGROUND_ROWS, np.random.default_rng(seed))
    else:
        background = shap.utils.sample(problem.background, MAX_BACKGROUND_ROWS, random_state=seed)
    input_columns = list(problem.model.input_spec.columns)
    return ShapRunner(problem, explainer.components.predictor, background[input_columns], seed)


def _run_shap(
    model: Callable[[np.ndarray], np.ndarray], background: np.ndarray, rows: np.ndarray, seed: int
) -> tuple[shap.Explanation, str]:
    """Return shap's explanation of `rows`, and the name of the algorithm that it selected."""
    import shap

    def predict_scores(matrix: np.ndarray) -> np.ndarray:
        outputs = model(matrix)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    # shap raises an error if max_evals does not cover one permutation and its reverse.
    min_evals = 2 * rows.shape[1] + 1
    options = {"max_evals": min_evals} if min_evals > DEFAULT_MAX_EVALS else {}
    global_state = np.random.get_state()  # noqa: NPY002 (shap reseeds the global generator)
    try:
        explainer = shap.Explainer(predict_scores, np.ascontiguousarray(background), seed=seed)
        explanation = explainer(np.ascontiguousarray(rows), silent=True, **options)
    finally:
        np.random.set_state(global_state)  # noqa: NPY002
    return explanation, type(explainer).__name__.removesuffix("Explainer").lower()


@cache
def _precompile_shap(is_exact: bool, is_multi_output: bool) -> None:
    """Compile shap's kernels on a dummy model, so that the user's model is not called."""
    column_count = 2 if is_exact else MAX_EXACT_COLUMNS + 1
    output_count = 2 if is_multi_output else 1
    data = np.arange(3.0 * column_count).reshape(3, column_count)
    _run_shap(
        model=lambda matrix: matrix[:, :output_count].copy(),
        background=data[:2],
        rows=data[2:],
        seed=0,
    )
