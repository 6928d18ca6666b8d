"""Time overviews and audits with their pages, in CPU seconds, against shap's default explainer.

The first table uses 10,000 rows of Adult. The second uses 200 held-out rows of 100 Gaussian
classes in 10 columns, and times the first overview after `fit`, once numba's cache is warm.
"""

from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

import xai_causal as xc
from benchmarks.cases import MODELS, fit_pipeline, load_dataset
from benchmarks.measurement import format_table, measure_cpu_time
from xai_causal.comparison.shap_runner import build_shap_runner

ROW_COUNT = 10_000
SHAP_ROW_COUNT = 500
SHAP_TIMED_ROW_COUNT = 25  # shap's time is linear in the row count, so it is extrapolated
CLASS_COUNT = 100
MULTICLASS_ROW_COUNT = 200
MULTICLASS_TRAINING_ROW_COUNT = 3_000


def run_benchmark(data_directory: Path) -> str:
    return f"{_measure_adult(data_directory)}\n{_measure_many_classes()}"


def _measure_adult(data_directory: Path) -> str:
    X, y = load_dataset("Adult", data_directory)
    graph = xc.discover(X.assign(income=y), "income")
    results = [[name, *_measure_model(fit_pipeline(name, X, y), X, y, graph)] for name in MODELS]
    return format_table(["model", "overview, s", "audit, s", "shap on 500 rows, s"], results)


def _measure_model(
    model: Pipeline, X: pd.DataFrame, y: pd.Series, graph: xc.CausalGraph
) -> list[float]:
    explainer = xc.Explainer(model, graph=graph, protected=["sex", "race"]).fit(X, y)
    rows = X.sample(ROW_COUNT, random_state=0)
    labels = y[rows.index]
    shap_runner = build_shap_runner(explainer)
    shap_runner.precompile_kernels()
    _, overview_seconds = measure_cpu_time(lambda: explainer.overview(rows, labels).to_html())
    _, audit_seconds = measure_cpu_time(lambda: explainer.audit(rows, labels).to_html())
    _, shap_seconds = measure_cpu_time(
        lambda: shap_runner.explain_rows(rows[:SHAP_TIMED_ROW_COUNT])
    )
    return [overview_seconds, audit_seconds, shap_seconds * SHAP_ROW_COUNT / SHAP_TIMED_ROW_COUNT]


def _measure_many_classes() -> str:
    row_count = MULTICLASS_ROW_COUNT + MULTICLASS_TRAINING_ROW_COUNT
    values, labels = make_blobs(row_count, 10, centers=CLASS_COUNT, cluster_std=4, random_state=0)
    X = pd.DataFrame(values / values.std()).add_prefix("x")
    y = pd.Series(labels)
    models = {
        "logistic regression": LogisticRegression(max_iter=500),
        "random forest": RandomForestClassifier(30, min_samples_leaf=5, random_state=0),
    }
    results = [[name, *_measure_multiclass_model(model, X, y)] for name, model in models.items()]
    return format_table([f"{CLASS_COUNT} classes", "overview, s", "shap, s", "ratio"], results)


def _measure_multiclass_model(model: BaseEstimator, X: pd.DataFrame, y: pd.Series) -> list[float]:
    held_out = slice(MULTICLASS_ROW_COUNT)
    training = slice(MULTICLASS_ROW_COUNT, None)
    model.fit(X[training], y[training])
    explainer = xc.Explainer(model).fit(X[training], y[training])
    shap_runner = build_shap_runner(explainer)
    shap_runner.precompile_kernels()
    explainer.shapley_values(X[:1])  # loads the compiled kernels
    _, overview_seconds = measure_cpu_time(
        lambda: explainer.overview(X[held_out], y[held_out]).to_html()
    )
    _, shap_seconds = measure_cpu_time(lambda: shap_runner.explain_rows(X[:SHAP_TIMED_ROW_COUNT]))
    shap_seconds *= MULTICLASS_ROW_COUNT / SHAP_TIMED_ROW_COUNT
    return [overview_seconds, shap_seconds, overview_seconds / shap_seconds]
