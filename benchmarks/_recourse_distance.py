"""The distance, robustness and speed of recourse for one row at a time, beside treecf's.

The distance is the sum of the changes in standard deviations, and 1 for a new level, side effects
included. treecf minimizes exactly that, with whole numbers in integer columns. It keeps no rules of
the table and returns one answer, where `recourse` returns up to three. The line without rules
therefore solves the nearest problem to treecf's. An answer survives if a model that is retrained
on 80% of the rows gives the desired class too.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import xai_causal as xc
from benchmarks.cases import (
    MODELS,
    convert_to_categories,
    fit_lightgbm,
    load_dataset,
    subsample_rows,
)
from benchmarks.measurement import format_table, measure_cpu_time

ROW_COUNT = 60
MAX_TRAINING_ROWS = 3000
RETRAINED_MODEL_COUNT = 4
DESIRED_OUTCOMES = {
    "German credit": 1,
    "Telco": "No",
    "bank": "yes",
    "Adult": ">50K",
    # The default margin was not tuned on these two.
    "attrition": "No",
    "breast cancer": 1,
}
HEADER = [
    "table",
    "model",
    "method",
    "rows helped",
    "mean distance",
    "median distance",
    "columns changed",
    "survive retraining",
    "ms a row",
    "times treecf's time",
]

type ModelFitter = Callable[[pd.DataFrame, pd.Series], Any]


def compare_with_treecf(data_directory: Path) -> str:
    results = []
    for name, desired_outcome in DESIRED_OUTCOMES.items():
        X, outcomes = load_dataset(name, data_directory)
        X = convert_to_categories(X.dropna())
        X = X.loc[:, X.nunique() > 1]  # a constant column has no standard deviation to scale by
        y = (outcomes[X.index] == desired_outcome).astype(int)
        for model_name, fit_model, features in (
            ("LightGBM", fit_lightgbm, X),
            ("boosted, numbers only", _fit_boosted_trees, X.select_dtypes("number")),
        ):
            results += [
                [name, model_name, *row] for row in _compare_methods(fit_model, features, y)
            ]
    return format_table(HEADER, results)


def _fit_boosted_trees(X: pd.DataFrame, y: pd.Series) -> Any:
    return MODELS["boosted"]().fit(X, y)


def _compare_methods(fit_model: ModelFitter, X: pd.DataFrame, y: pd.Series) -> list[list[object]]:
    import treecf

    train_size = min(MAX_TRAINING_ROWS, int(0.7 * len(X)))
    X, X_test, y, _ = train_test_split(X, y, train_size=train_size, random_state=0)
    model = fit_model(X, y)
    retrained_models = [
        fit_model(*subsample_rows(X, y, seed)) for seed in range(RETRAINED_MODEL_COUNT)
    ]
    rejected_rows = X_test[model.predict(X_test) == 0].head(ROW_COUNT)
    rejected_matrix = _encode_rows(rejected_rows)
    rejected_series = [row for _, row in rejected_rows.iterrows()]
    is_categorical = (X.dtypes == "category").to_numpy()
    scales = np.where(is_categorical, 1, _encode_rows(X).std(axis=0))

    value_policy = {name.replace(" ", "_"): "integer" for name in X.select_dtypes("integer")}
    peer = treecf.Explainer(model, normalizers=scales, value_policy=value_policy)
    peer_target = treecf.Target.probability(range=(0.5, 1))
    discovery = {"refine": False, "bootstrap": 0}
    explainer = xc.Explainer(model, discovery=discovery).fit(X, y)
    unconstrained = xc.Explainer(model, discovery=discovery, rules={"learn": False}).fit(X, y)

    def search_with_treecf() -> list[Any]:
        answers = (peer.explain(row, peer_target, seed=0) for row in rejected_matrix)
        return [getattr(answer, "x_cf", None) for answer in answers]

    def search_with_recourse(explainer: xc.Explainer, **options: float) -> list[Any]:
        changes_by_row = (explainer.recourse(row, **options) for row in rejected_series)
        return [changes[0].row if changes else None for changes in changes_by_row]

    # Each first call builds caches, and is excluded from the timing.
    peer.explain(rejected_matrix[0], peer_target, seed=0)
    explainer.recourse(rejected_series[0])
    unconstrained.recourse(rejected_series[0])
    measurements = {
        "treecf": measure_cpu_time(search_with_treecf),
        "ours, no margin, no rules": measure_cpu_time(
            partial(search_with_recourse, unconstrained, margin=0)
        ),
        "ours, no margin": measure_cpu_time(partial(search_with_recourse, explainer, margin=0)),
        "ours": measure_cpu_time(partial(search_with_recourse, explainer)),
    }
    results = []
    for method, (answers, seconds) in measurements.items():
        is_helped = np.array([answer is not None for answer in answers])
        found = [answer for answer in answers if answer is not None]
        modified = _decode_rows(found, X) if method == "treecf" else pd.DataFrame(found)
        modified = modified.astype(X.dtypes.to_dict())
        differences = np.abs(_encode_rows(modified) - rejected_matrix[is_helped])
        distances = np.where(is_categorical, differences > 0, differences / scales).sum(axis=1)
        survival_rate = np.mean([other.predict(modified) for other in retrained_models])
        results.append(
            [
                method,
                f"{is_helped.sum()} of {len(answers)}",
                float(distances.mean()),
                float(np.median(distances)),
                float((differences > 0).sum(axis=1).mean()),
                f"{survival_rate:.0%}",
                1000 * seconds / len(answers),
                seconds / measurements["treecf"][1],
            ]
        )
    return results


def _encode_rows(rows: pd.DataFrame) -> np.ndarray:
    codes = {name: rows[name].cat.codes for name in rows.select_dtypes("category")}
    return rows.assign(**codes).to_numpy(dtype=float)


def _decode_rows(encoded_rows: list[np.ndarray], reference: pd.DataFrame) -> pd.DataFrame:
    rows = pd.DataFrame(encoded_rows, columns=reference.columns)
    for name in reference.select_dtypes("category"):
        rows[name] = pd.Categorical.from_codes(rows[name].astype(int), dtype=reference[name].dtype)
    return rows
