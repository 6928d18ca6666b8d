"""Measure how often the top four features on German credit change with the seed, against shap."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import xai_causal as xc
from benchmarks.cases import MODELS, fit_pipeline, load_dataset
from benchmarks.measurement import format_table
from xai_causal.comparison.shap_runner import build_shap_runner

ROW_COUNT = 30
SEED_COUNT = 4


def run_benchmark(data_directory: Path) -> str:
    X, y = load_dataset("German credit", data_directory)
    graph = xc.discover(X.assign(default=y), "default")
    results = [[name, *_evaluate_model(fit_pipeline(name, X, y), X, y, graph)] for name in MODELS]
    header = ["model", "our reason codes", "shap's", "our four largest", "shap's"]
    return format_table(header, results)


def _evaluate_model(
    model: Pipeline, X: pd.DataFrame, y: pd.Series, graph: xc.CausalGraph
) -> list[str]:
    rows = X.sample(ROW_COUNT, random_state=0)
    signs = np.where(model.predict(rows) == model.classes_[1], 1, -1)[:, None]
    reason_codes = []
    direct_effects = []
    shap_values = []
    for seed in range(SEED_COUNT):
        explainer = xc.Explainer(model, graph=graph, random_state=seed).fit(X, y)
        explanations = explainer.explain_many(rows)
        reason_codes.append(
            [{code.column for code in explanation.reason_codes} for explanation in explanations]
        )
        direct_effects.append(
            np.array([explanation.reasons["direct"][X.columns] for explanation in explanations])
        )
        shap_result = build_shap_runner(explainer, seed=seed).explain_rows(rows)
        shap_values.append(shap_result.values[..., 0])
    return [
        _format_change_rate(reason_codes),
        _format_change_rate([_select_top_four(values * signs) for values in shap_values]),
        _format_change_rate([_select_top_four(np.abs(values)) for values in direct_effects]),
        _format_change_rate([_select_top_four(np.abs(values)) for values in shap_values]),
    ]


def _select_top_four(values: np.ndarray) -> list[set[int]]:
    """Return the indices of the four largest positive values in each row."""
    return [{index for index in np.argsort(-row)[:4] if row[index] > 0} for row in values]


def _format_change_rate[T](runs: Sequence[Sequence[set[T]]]) -> str:
    """Return the percentage of rows whose feature set differs, over all pairs of seeds."""
    is_changed = [
        first_features != second_features
        for first_run, second_run in combinations(runs, 2)
        for first_features, second_features in zip(first_run, second_run, strict=True)
    ]
    return f"{np.mean(is_changed):.0%}"
