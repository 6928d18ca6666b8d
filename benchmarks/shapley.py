"""Measure the time and error of a complete explanation, against shap's default and shapiq."""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import xai_causal as xc
from benchmarks.cases import MODELS, fit_pipeline, generate_dataset, load_dataset
from benchmarks.ground_truth import compute_relative_error, compute_true_shapley_values
from benchmarks.measurement import compute_geometric_mean, format_table, measure_cpu_time
from benchmarks.samplers import MIN_COLUMNS, build_samplers
from xai_causal.comparison.shap_runner import build_shap_runner

BATCH_SIZE = 100
CHECKED_ROW_COUNT = 5  # the slower libraries explain only these rows of the batch
SEED_COUNT = 2
CASE_HEADER = [
    "table",
    "columns",
    "model",
    "ours, ms",
    "shap, ms",
    "times faster",
    "our error",
    "shap's",
    "ratio",
]


class Measurement(NamedTuple):
    seconds_per_row: float
    error: float  # relative L2 error


def run_benchmark(data_directory: Path) -> str:
    datasets = {
        name: load_dataset(name, data_directory) for name in ("Titanic", "Adult", "German credit")
    }
    for column_count in (40, 200):
        datasets[f"generated {column_count}"] = generate_dataset(column_count, 5000)

    case_rows = []
    shap_ratios = defaultdict(list)
    sampler_ratios = defaultdict(list)
    for dataset_name, (X, y) in datasets.items():
        graph = xc.discover(X.assign(**{y.name: y}), y.name)
        for model_name in MODELS:
            measurements = _measure_methods(fit_pipeline(model_name, X, y), X, y, graph)
            result = measurements.pop("xai_causal")
            shap_result = measurements.pop("shap")
            speedup, error_ratio = _compute_ratios(result, shap_result)
            case_row = [
                dataset_name,
                X.shape[1],
                model_name,
                1000 * result.seconds_per_row,
                1000 * shap_result.seconds_per_row,
                speedup,
                result.error,
                shap_result.error,
                error_ratio,
            ]
            print(*case_row, file=sys.stderr)
            case_rows.append(case_row)
            if X.shape[1] >= MIN_COLUMNS:
                group = f"{model_name}, {MIN_COLUMNS} columns or more"
                shap_ratios[group].append((speedup, error_ratio))
            for sampler_name, sampler_result in measurements.items():
                sampler_ratios[sampler_name].append(_compute_ratios(result, sampler_result))

    summary_rows = [
        [group, len(ratios), *map(compute_geometric_mean, zip(*ratios, strict=True))]
        for group, ratios in (shap_ratios | sampler_ratios).items()
    ]
    summary_header = ["against", "cases", "times faster", "error, ours / theirs"]
    return f"{format_table(summary_header, summary_rows)}\n{format_table(CASE_HEADER, case_rows)}"


def _compute_ratios(result: Measurement, baseline: Measurement) -> tuple[float, float]:
    """Return the speedup and the error ratio of `result` relative to `baseline`."""
    return baseline.seconds_per_row / result.seconds_per_row, result.error / baseline.error


def _measure_methods(
    model: Pipeline, X: pd.DataFrame, y: pd.Series, graph: xc.CausalGraph
) -> dict[str, Measurement]:
    """Return each method's measurement, averaged over the seeds."""
    batch = X.sample(BATCH_SIZE, random_state=1)
    rows = batch[:CHECKED_ROW_COUNT]
    expected = compute_true_shapley_values(lambda frame: model.predict_proba(frame)[:, 1], X, rows)
    runs = defaultdict(list)

    def record_run(method_name: str, values: np.ndarray, seconds_per_row: float) -> None:
        runs[method_name].append((seconds_per_row, compute_relative_error(values, expected)))

    for seed in range(SEED_COUNT):
        explainer = xc.Explainer(model, graph=graph, random_state=seed).fit(X, y)
        _explain_and_render(explainer, rows[:1])  # both methods are timed after a warm-up
        explanations, seconds = measure_cpu_time(partial(_explain_and_render, explainer, batch))
        direct_effects = [
            explanation.reasons["direct"][X.columns]
            for explanation in explanations[:CHECKED_ROW_COUNT]
        ]
        record_run("xai_causal", np.array(direct_effects), seconds / BATCH_SIZE)

        shap_runner = build_shap_runner(explainer, seed=seed)
        shap_runner.precompile_kernels()
        shap_result, seconds = measure_cpu_time(partial(shap_runner.explain_rows, rows))
        record_run("shap", shap_result.values[..., 0], seconds / CHECKED_ROW_COUNT)
    # Each shapiq sampler runs once, on the background of shap's last run.
    for sampler_name, sampler in build_samplers(model, shap_runner.background).items():
        values, seconds = measure_cpu_time(partial(sampler, rows))
        record_run(sampler_name, values, seconds / CHECKED_ROW_COUNT)
    return {name: Measurement(*np.mean(results, axis=0)) for name, results in runs.items()}


def _explain_and_render(explainer: xc.Explainer, rows: pd.DataFrame) -> list[xc.Explanation]:
    explanations = list(explainer.explain_many(rows))
    for explanation in explanations:
        explanation.to_text()
    return explanations
