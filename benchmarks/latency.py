"""Measure the cost of explaining one row, as a multiple of the model's own one-row prediction.

Each model is fitted on 80% of a table and asked about the other rows, one call per row. All
candidates take turns on each row, in one process and on one thread, and the figure is the ratio of
their mean CPU time to that of `predict_proba` on a one-row frame.

The peers return only numbers. `TreeExplainer` is measured in its default, path-dependent mode, and
the boosters' own contributions use the same algorithm. Both explain the raw margin of a booster,
whereas we explain its probability, and both are timed with the preprocessing of a Pipeline.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd
import shap
import xgboost
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from benchmarks.cases import convert_to_categories, fit_lightgbm, fit_pipeline, load_dataset
from benchmarks.measurement import format_table, measure_cpu_time
from xai_causal import Explainer

DATASETS = ("Telco", "bank")
MAX_ROWS = 2_500
TIMED_ROW_COUNT = 64
BATCH_SIZE = 32

type RowFunction = Callable[[pd.DataFrame], object]


def run_benchmark(data_directory: Path) -> str:
    results = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for dataset_name in DATASETS:
            X, y = load_dataset(dataset_name, data_directory)
            X = convert_to_categories(X.sample(min(len(X), MAX_ROWS), random_state=0))
            y = (y[X.index] == y.max()).astype(int)
            training_count = int(0.8 * len(X))
            training_rows = X[:training_count]
            outcomes = y[:training_count]
            timed_rows = X[training_count : training_count + TIMED_ROW_COUNT]
            for model_name, model in _fit_models(training_rows, outcomes).items():
                explainer = Explainer(model).fit(training_rows, outcomes)
                figures = _measure_model(explainer, model, timed_rows)
                results.append([dataset_name, model_name, explainer.engine_, *figures])
    header = [
        "Table",
        "Model",
        "Engine",
        "`predict_proba`, ms",
        "`explain` with text",
        "`TreeExplainer`",
        "`pred_contribs`",
        f"`to_dict` in a batch of {BATCH_SIZE}, ms a row",
    ]
    return format_table(header, results)


def _fit_models(X: pd.DataFrame, y: pd.Series) -> dict[str, Any]:
    return {
        "LightGBM": fit_lightgbm(X, y),
        "XGBoost": xgboost.XGBClassifier(enable_categorical=True, n_jobs=1).fit(X, y),
        "forest Pipeline": fit_pipeline("forest", X, y),
        "logistic Pipeline": fit_pipeline("linear", X, y),
    }


def _measure_model(explainer: Explainer, model: Any, rows: pd.DataFrame) -> list[object]:
    """Return the model's milliseconds, each candidate's ratio to them, and a batch's per row."""
    candidates: dict[str, RowFunction] = {
        "model": model.predict_proba,
        "explain": lambda row: explainer.explain(row).to_text(),
        **_build_peers(model),
    }
    seconds = _measure_mean_seconds(candidates, rows)
    ratios = [
        seconds[name] / seconds["model"] if name in seconds else "none"
        for name in ("explain", "shap", "native")
    ]

    records = rows.to_dict("records")
    _explain_records(explainer, records[:1])  # the first `to_dict` completes the graph
    batch_seconds = 0.0
    for start in range(0, len(records), BATCH_SIZE):
        explain_batch = partial(_explain_records, explainer, records[start : start + BATCH_SIZE])
        batch_seconds += measure_cpu_time(explain_batch)[1]
    return [1000 * seconds["model"], *ratios, 1000 * batch_seconds / len(records)]


def _explain_records(explainer: Explainer, records: list[Any]) -> list[Any]:
    return [explanation.to_dict() for explanation in explainer.explain_many(records)]


def _build_peers(model: Any) -> dict[str, RowFunction]:
    if isinstance(model, Pipeline):
        if not hasattr(model[-1], "estimators_"):
            return {}
        forest_explainer = shap.TreeExplainer(model[-1])
        return {"shap": lambda row: forest_explainer.shap_values(model[0].transform(row))}

    def predict_contributions(row: pd.DataFrame) -> object:
        if isinstance(model, lightgbm.LGBMModel):
            return model.predict(row, pred_contrib=True)
        matrix = xgboost.DMatrix(row, enable_categorical=True)
        return model.get_booster().predict(matrix, pred_contribs=True)

    return {"shap": shap.TreeExplainer(model).shap_values, "native": predict_contributions}


def _measure_mean_seconds(
    candidates: Mapping[str, RowFunction], rows: pd.DataFrame
) -> dict[str, float]:
    for function in candidates.values():
        function(rows[:1])  # compiles kernels and templates
    mean_seconds = dict.fromkeys(candidates, 0.0)
    for index in range(len(rows)):
        row = rows.iloc[[index]]
        for name, function in candidates.items():
            mean_seconds[name] += measure_cpu_time(partial(function, row))[1] / len(rows)
    return mean_seconds
