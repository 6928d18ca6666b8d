"""Compare `shapley_values` on tree ensembles with TreeExplainer, Woodelf and `pred_contribs`.

The first table excludes set-up, and gives geometric means over four tables, or the worst table
("at least"). TreeExplainer has 100 background rows. `pred_contribs` stands for each booster's own
function, which is path-dependent and always on the log-odds. Errors are measured against
`ground_truth`, and only where the engine samples.
The second table includes set-up, for XGBoost's log-odds on Adult. All times are CPU time.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier
from xgboost import DMatrix, XGBClassifier

import xai_causal as xc
from benchmarks.cases import MAX_TRAINING_ROWS, generate_dataset, load_dataset
from benchmarks.ground_truth import compute_relative_error, compute_true_shapley_values
from benchmarks.measurement import compute_geometric_mean, format_table, measure_cpu_time

BATCH_SIZE = 400
SHAP_BATCH_SIZE = 30
CHECKED_ROW_COUNT = 2
RESEEDED_ROW_COUNT = 100
BACKGROUND_SIZE = 100
SETUP_ROW_COUNTS = (1, 100, 20_000)
MODELS = {
    "LightGBM": partial(LGBMClassifier, verbose=-1, n_jobs=1),
    "XGBoost": partial(XGBClassifier, n_jobs=1),
    "CatBoost": partial(
        CatBoostClassifier, 300, verbose=0, thread_count=1, allow_writing_files=False
    ),
    "forest": partial(RandomForestClassifier, min_samples_leaf=3, random_state=0),
}
CASES: list[tuple[str, Scale]] = [(name, "probability") for name in MODELS]
CASES += [("LightGBM", "log-odds"), ("XGBoost", "log-odds")]


type Scale = Literal["probability", "log-odds", "value"]
type TreeModel = (
    CatBoostClassifier | LGBMClassifier | LGBMRegressor | RandomForestClassifier | XGBClassifier
)


class TreeMeasurement(NamedTuple):
    engine: str
    milliseconds_per_row: float
    speedup: float  # relative to TreeExplainer
    native_speedup: float  # relative to `pred_contribs`
    error: float
    shap_error: float
    change_rate: float  # fraction of rows whose reason codes differ between two seeds


def run_benchmark(data_directory: Path) -> str:
    datasets = {
        name: load_dataset(name, data_directory) for name in ("Adult", "Telco", "German credit")
    }
    datasets["generated 40"] = generate_dataset(40, 5000)
    datasets = {name: encode_dataset(X, y) for name, (X, y) in datasets.items()}
    measurements = defaultdict(list)
    for dataset_name, (X, y) in datasets.items():
        graph = xc.discover(X.assign(y=y), "y", refine=False, bootstrap=0)
        models = {name: create_model().fit(X, y) for name, create_model in MODELS.items()}
        for model_name, scale in CASES:
            measurement = _measure_model(models[model_name], X, y, graph, scale)
            measurements[model_name, scale].append(measurement)
            print(dataset_name, model_name, scale, *measurement, file=sys.stderr)
    X, y = encode_dataset(*load_dataset("Ames", data_directory))
    regressor = LGBMRegressor(verbose=-1, n_jobs=1).fit(X, y)
    graph = xc.discover(X.assign(y=y), "y", refine=False, bootstrap=0)
    measurement = _measure_model(regressor, X, y, graph, "value")
    measurements["LightGBM on Ames", "value"].append(measurement)

    speed_table = format_table(
        [
            "model",
            "scale",
            "engine",
            "ours, ms",
            "times faster than TreeExplainer",
            "at least",
            "than pred_contribs",
            "our error",
            "TreeExplainer's",
            "top four change, at most",
        ],
        [[*case, *_summarize_measurements(results)] for case, results in measurements.items()],
    )
    return "\n".join([speed_table, _measure_with_setup(*datasets["Adult"])])


def _summarize_measurements(measurements: list[TreeMeasurement]) -> list[object]:
    frame = pd.DataFrame(measurements)
    return [
        ", ".join(sorted(set(frame.engine))),
        compute_geometric_mean(frame.milliseconds_per_row),
        compute_geometric_mean(frame.speedup),
        frame.speedup.min(),
        compute_geometric_mean(frame.native_speedup) if frame.native_speedup.all() else "",
        f"{frame.error.mean():.1%}" if frame.error.any() else "",
        f"{frame.shap_error.mean():.1%}" if frame.error.any() else "",
        f"{frame.change_rate.max():.1%}",
    ]


def encode_dataset(X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Convert all columns to floats, because the compared libraries accept nothing else."""

    def encode_column(column: pd.Series) -> pd.Series | np.ndarray:
        return pd.factorize(column, sort=True)[0] if column.dtype.kind == "O" else column.fillna(0)

    X = X.apply(encode_column).astype(float).sample(min(len(X), MAX_TRAINING_ROWS), random_state=0)
    X.columns = [f"x{index}" for index in range(X.shape[1])]
    y = y[X.index]
    if y.nunique() == 2:
        y = y == y.max()
    return X, y.astype(int).rename("y")


def _measure_model(
    model: TreeModel, X: pd.DataFrame, y: pd.Series, graph: xc.CausalGraph, scale: Scale
) -> TreeMeasurement:
    explainer = xc.Explainer(model, graph=graph, scale=scale, random_state=0).fit(X, y)
    rows = X.sample(BATCH_SIZE, random_state=1)
    reference = explainer.components.attributor.problem.background
    explainer.shapley_values(rows[:SHAP_BATCH_SIZE])  # excludes compilation and lazy set-up
    value_frame, seconds = measure_cpu_time(lambda: explainer.shapley_values(rows, jobs=1))
    values = value_frame.reindex(columns=X.columns, fill_value=0).to_numpy()

    model_output = "probability" if scale == "probability" else "raw"
    background = reference.sample(BACKGROUND_SIZE, random_state=0)
    tree_explainer = shap.TreeExplainer(model, background, model_output=model_output)
    shap_values, shap_seconds = measure_cpu_time(
        lambda: tree_explainer.shap_values(rows[:SHAP_BATCH_SIZE], check_additivity=False)
    )
    if shap_values.ndim == 3:
        shap_values = shap_values[..., 1]

    native_seconds = 0.0
    if explain_natively := _build_native_explainer(model):
        _, native_seconds = measure_cpu_time(lambda: explain_natively(rows))

    error = shap_error = change_rate = 0.0
    if not explainer.engine_.startswith("exact"):
        expected = compute_true_shapley_values(
            lambda frame: np.asarray(model.predict_proba(frame))[:, 1],
            reference,
            rows[:CHECKED_ROW_COUNT],
        )
        error = compute_relative_error(values[:CHECKED_ROW_COUNT], expected)
        shap_error = compute_relative_error(shap_values[:CHECKED_ROW_COUNT], expected)
        reseeded_explainer = xc.Explainer(model, graph=graph, scale=scale, random_state=1).fit(X, y)
        change_rate = _measure_change_rate(explainer, reseeded_explainer, rows[:RESEEDED_ROW_COUNT])
    seconds_per_row = seconds / BATCH_SIZE
    return TreeMeasurement(
        engine=explainer.engine_,
        milliseconds_per_row=1000 * seconds_per_row,
        speedup=shap_seconds / SHAP_BATCH_SIZE / seconds_per_row,
        native_speedup=native_seconds / seconds,
        error=error,
        shap_error=shap_error,
        change_rate=change_rate,
    )


def _measure_change_rate(first: xc.Explainer, second: xc.Explainer, rows: pd.DataFrame) -> float:
    """Return the fraction of `rows` whose reason codes differ between the two explainers."""
    first_codes, second_codes = (
        [{code.column for code in result.reason_codes} for result in explainer.explain_many(rows)]
        for explainer in (first, second)
    )
    return float(np.mean([a != b for a, b in zip(first_codes, second_codes, strict=True)]))


def _build_native_explainer(model: TreeModel) -> Callable[[pd.DataFrame], object] | None:
    """Return the booster's own path-dependent TreeSHAP of the log-odds. A forest has none."""
    match model:
        case XGBClassifier():
            return lambda rows: model.get_booster().predict(DMatrix(rows), pred_contribs=True)
        case LGBMClassifier() | LGBMRegressor():
            return partial(model.predict, pred_contrib=True)
        case CatBoostClassifier():
            get_contributions = partial(model.get_feature_importance, thread_count=1)
            return lambda rows: get_contributions(Pool(rows), type="ShapValues")
    return None


def _measure_with_setup(X: pd.DataFrame, y: pd.Series) -> str:
    """Time log-odds attributions including each library's setup, which for `Explainer` is `fit`."""
    from woodelf import WoodelfExplainer

    model = MODELS["XGBoost"]().fit(X, y)
    factories: dict[str, Callable[[], Any]] = {
        "ours": lambda: partial(
            xc.Explainer(model, scale="log-odds").fit(X, y).shapley_values, jobs=1
        ),
        "Woodelf": lambda: partial(WoodelfExplainer(model, X[:5000]).shap_values, verbose=False),
        "TreeExplainer": lambda: partial(
            shap.TreeExplainer(model, X[:BACKGROUND_SIZE]).shap_values, check_additivity=False
        ),
        "pred_contribs": lambda: _build_native_explainer(model),
    }
    results: list[list[Any]] = []
    for name, factory in factories.items():
        timings = []
        for row_count in SETUP_ROW_COUNTS:
            # The other two are slow and linear in the rows, so their time is extrapolated.
            timed_row_count = row_count if name in ("ours", "Woodelf") else min(row_count, 500)
            rows = X.sample(timed_row_count, replace=True, random_state=0, ignore_index=True)
            with warnings.catch_warnings(action="ignore"):
                explain_rows, setup_seconds = measure_cpu_time(factory)
                _, explain_seconds = measure_cpu_time(partial(explain_rows, rows))
            timings.append(setup_seconds + explain_seconds * row_count / timed_row_count)
        results.append([name, *timings])
    our_seconds = results[0][-1]
    return format_table(
        ["with set-up, s", *(f"rows: {count:,}" for count in SETUP_ROW_COUNTS), "times ours"],
        [[*result, result[-1] / our_seconds] for result in results],
    )
