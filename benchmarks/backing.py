"""Measure how well `backing` separates true effects from faults injected into a model.

On real tables, LightGBM and a random forest are trained on 70% of at most 3,000 rows, with three
added columns of noise. These are the sound models. Each of a model's three most important features
is then reversed in turn, together with its near-duplicates, by subtracting twice its partial
dependence from the output. Probabilities are shrunk toward their mean, to stay valid. Among
correlated features, this may only weaken the Shapley values, and such a case is counted apart.
Verdicts are read on the training rows and on the held-out 30%.

On a simulated table, the true verdict of every feature is known.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import xai_causal as xc
from benchmarks.cases import Dataset, convert_to_categories, fit_lightgbm, load_dataset
from benchmarks.measurement import format_table
from xai_causal.argumentation.pipeline import compute_holdout_backing
from xai_causal.effects.splines import evaluate_basis
from xai_causal.fitting.outcomes import encode_outcomes

ROW_COUNTS = (500, 2_000, 10_000)
SEED_COUNT = 10
MAX_TABLE_ROWS = 3_000
EXPLAINED_ROW_COUNT = 50
GRID_SIZE = 20  # the values at which partial dependence is computed
NOISE_COLUMNS = ("normal noise", "skewed noise", "categorical noise")
METRICS = (
    "rows with a contradicted top-three argument",
    "features contradicted, training",
    "features contradicted, held-out",
    "reversal took effect",
    "reversed found, training",
    "reversed found, held-out",
    "noise unconfirmed, training",
    "noise unconfirmed, held-out",
)

type RowFunction = Callable[[pd.DataFrame], np.ndarray]


def run_benchmark(data_directory: Path) -> str:
    return "\n".join([_benchmark_real_tables(data_directory), _benchmark_simulation()])


def _benchmark_real_tables(data_directory: Path) -> str:
    results = {name: _evaluate_table(X, y) for name, (X, y) in _iter_tables(data_directory)}
    totals = {
        metric: [flag for result in results.values() for flag in result[metric]]
        for metric in METRICS
    }
    rows = [
        [name, *(f"{sum(result[metric])} of {len(result[metric])}" for metric in METRICS)]
        for name, result in results.items()
    ]
    rows.append(["all", *(f"{np.mean(totals[metric]):.1%}" for metric in METRICS)])
    return format_table(["table", *METRICS], rows)


def _iter_tables(data_directory: Path) -> Iterator[tuple[str, Dataset]]:
    for name in ("Titanic", "Adult", "German credit", "Telco", "Ames", "attrition", "bank"):
        yield name, load_dataset(name, data_directory)
    targets = {"penguins": "species", "pima-diabetes": "Outcome", "insurance-charges": "charges"}
    for name, target in targets.items():
        frame = pd.read_csv(data_directory / f"{name}.csv")
        yield name, (frame.drop(columns=target), frame[target])
    for name in ("breast_cancer", "wine", "diabetes"):
        yield name, getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)


def _evaluate_table(X: pd.DataFrame, y: pd.Series) -> dict[str, list[bool]]:
    """Return, for each metric, one flag per row or feature that it counts."""
    rng = np.random.default_rng([*X.shape])
    X = X.sample(min(len(X), MAX_TABLE_ROWS), random_state=0).rename(columns=str.strip)
    noise = rng.normal(size=len(X)), rng.lognormal(size=len(X)), rng.choice(list("abcd"), len(X))
    X = convert_to_categories(X.assign(**dict(zip(NOISE_COLUMNS, noise, strict=True))))
    if y.nunique() <= 10:
        y = y.astype("category").cat.codes.rename(y.name)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y[X.index], test_size=0.3, random_state=0
    )
    flags = defaultdict(list)

    def record_verdicts(explainer: xc.Explainer, metric: str, names: Any, expected: str) -> None:
        for split, verdicts in _get_verdicts(explainer, X_test, y_test).items():
            flags[f"{metric}, {split}"] += [verdicts[name] == expected for name in names]

    graph = xc.discover(X_train.assign(target=y_train), "target", bootstrap=0)
    for model in (fit_lightgbm(X_train, y_train), _fit_forest(X_train, y_train)):
        explainer = xc.Explainer(model, graph=graph).fit(X_train, y_train)
        explanations = explainer.explain_many(X_test[:EXPLAINED_ROW_COUNT])
        flags[METRICS[0]] += [
            any(argument.backing == "contradicted" for argument in explanation.arguments[:3])
            for explanation in explanations
        ]
        importance = sum(explanation.reasons.direct.abs() for explanation in explanations)
        record_verdicts(explainer, "features contradicted", importance.index, "contradicted")
        record_verdicts(explainer, "noise unconfirmed", NOISE_COLUMNS, "unconfirmed")
        task = "classification" if hasattr(model, "predict_proba") else "regression"
        for name in importance.nlargest(3).index:
            predict = _reverse_effects(model, X_train, _find_near_duplicates(X_train, name))
            reversed_explainer = xc.Explainer(predict, graph=graph, task=task)
            with warnings.catch_warnings(action="ignore"):  # the model fits its outcomes badly
                reversed_explainer.fit(X_train, y_train)
            is_reversed = _has_opposite_main_effect(explainer, reversed_explainer, name)
            flags["reversal took effect"].append(is_reversed)
            if is_reversed:
                record_verdicts(reversed_explainer, "reversed found", [name], "contradicted")
    return flags


def _has_opposite_main_effect(first: xc.Explainer, second: xc.Explainer, name: str) -> bool:
    """Return whether the two models' mean Shapley values of `name` are negatively correlated."""
    sample = first.components.sample
    index = list(sample.space.schema).index(name)
    basis = evaluate_basis(sample.knot_coordinates[name])
    effects = [
        basis @ explainer.components.attributor.main_effects.spline_coefficients[index]
        for explainer in (first, second)
    ]
    return bool(np.vdot(*effects) < 0)


def _get_verdicts(
    explainer: xc.Explainer, X_test: pd.DataFrame, y_test: pd.Series
) -> dict[str, dict[str, str]]:
    """Return each feature's verdict on the training rows and on the held-out rows."""
    pipeline = explainer.components.pipeline
    rows = pipeline.predictor.conform_rows(X_test)
    outcomes = encode_outcomes(y_test, pipeline.predictor.decision)
    backing_by_split = {
        "training": pipeline.statistics.backing,
        "held-out": compute_holdout_backing(pipeline, rows, outcomes),
    }
    return {
        split: {name: item.verdict for name, item in backing.items()}
        for split, backing in backing_by_split.items()
    }


def _fit_forest(X: pd.DataFrame, y: pd.Series) -> Any:
    encoder = make_column_transformer(
        (
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            make_column_selector(dtype_include="category"),
        ),
        remainder="passthrough",
    )
    forest_class = RandomForestRegressor if y.nunique() > 10 else RandomForestClassifier
    forest = forest_class(30, min_samples_leaf=3, max_features=0.3, random_state=0)
    return make_pipeline(encoder, forest).fit(X, y)


def _find_near_duplicates(X: pd.DataFrame, name: str) -> list[str]:
    """Return `name` and the columns whose rank correlation with it is at least 0.9."""
    numeric = X.select_dtypes("number").rank()
    if name not in numeric:
        return [name]
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column gives NaN
        return list(numeric.columns[numeric.corrwith(numeric[name]).abs() >= 0.9])


def _reverse_effects(model: Any, X: pd.DataFrame, names: list[str]) -> RowFunction:
    """Return `model` with the opposite partial dependence on each column in `names`."""
    is_classifier = hasattr(model, "predict_proba")

    def compute_outputs(rows: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(rows) if is_classifier else model.predict(rows)[:, None]

    effects = [_fit_partial_dependence(compute_outputs, X, name) for name in names]
    mean_outputs = compute_outputs(X).mean(axis=0)

    def predict(rows: pd.DataFrame) -> np.ndarray:
        outputs = compute_outputs(rows) - 2 * sum(effect(rows) for effect in effects)
        if not is_classifier:
            return outputs[:, 0]
        probabilities = (mean_outputs + (outputs - mean_outputs) / 4).clip(1e-3)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    return predict


def _fit_partial_dependence(
    compute_outputs: RowFunction, X: pd.DataFrame, name: str
) -> RowFunction:
    """Return the centered partial dependence on the column `name`."""

    def encode_column(rows: pd.DataFrame) -> np.ndarray:
        values = rows[name].cat.codes if X[name].dtype == "category" else rows[name]
        return values.fillna(-1e9).to_numpy(float)

    codes = encode_column(X)
    grid = np.unique(np.quantile(codes, np.linspace(0, 1, GRID_SIZE), method="nearest"))
    if X[name].dtype == "category":
        grid = np.unique(codes)
    background = X[:100]
    dependence = []
    for value in grid:
        column = X[name].array.take([np.argmax(codes == value)] * len(background))
        dependence.append(compute_outputs(background.assign(**{name: column})).mean(axis=0))

    def interpolate_dependence(values: np.ndarray) -> np.ndarray:
        curves = np.transpose(dependence)
        return np.column_stack([np.interp(values, grid, curve) for curve in curves])

    mean_dependence = interpolate_dependence(codes).mean(axis=0)
    return lambda rows: interpolate_dependence(encode_column(rows)) - mean_dependence


def _benchmark_simulation() -> str:
    accuracies = {}
    for row_count in ROW_COUNTS:
        outcomes = pd.concat(evaluate_backing(row_count, seed) for seed in range(SEED_COUNT))
        accuracies[f"{row_count:,} rows"] = outcomes.groupby("feature").is_correct.mean()
    results = [
        [feature, *(f"{accuracy:.0%}" for accuracy in row)]
        for feature, row in pd.DataFrame(accuracies).iterrows()
    ]
    return format_table(["fact", *accuracies], results)


def evaluate_backing(row_count: int, seed: int) -> pd.DataFrame:
    """Return whether each attribution of a model with injected faults has the expected backing."""
    rng = np.random.default_rng(seed)
    columns = ["cause", "noise", "reversed", "severity"]
    X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=columns)
    X["kind"], X["noisy kind"] = rng.choice(list("abc"), (2, row_count))
    # This creates Simpson's paradox: the treatment helps, but treated rows have worse outcomes.
    X["treated"] = (X.severity + 0.7 * rng.normal(size=row_count) > 0).astype(int)

    def compute_log_odds(rows: pd.DataFrame) -> pd.Series:
        return (
            0.6 * rows.cause - 1.5 * rows.severity + rows.treated + 0.8 * (rows.kind == "a") - 0.8
        )

    def predict_probability(rows: pd.DataFrame) -> pd.Series:
        faulty_terms = rows.noise - rows.reversed + (rows["noisy kind"] == "a")
        return expit(compute_log_odds(rows) + 0.7 * faulty_terms)

    y = compute_log_odds(X) + 0.6 * X.reversed + rng.logistic(size=row_count) > 0
    expected = {"noise": "unconfirmed", "noisy kind": "unconfirmed", "reversed": "contradicted"}
    explainer = xc.Explainer(predict_probability, discovery={"bootstrap": 0}).fit(X, y.rename("y"))
    return pd.DataFrame(
        {
            "feature": attribution.column,
            "is_correct": attribution.backing == expected.get(attribution.column, "confirmed"),
        }
        for explanation in explainer.explain_many(X[:1])
        for attribution in explanation.facts
    )
