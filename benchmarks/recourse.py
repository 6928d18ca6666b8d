"""Compare counterfactuals with treecf's and dice-ml's, on the same models, rows and constraints.

treecf reads only bare tree ensembles, so its comparison is separate: see `_recourse_distance.py`.
"""

import contextlib
import io
import random
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

import xai_causal as xc
from benchmarks._recourse_distance import compare_with_treecf
from benchmarks.cases import fit_pipeline, load_dataset, subsample_rows
from benchmarks.measurement import format_table, measure_cpu_time
from xai_causal.counterfactual.recourse import find_recourse

ROW_COUNT = 40
COUNTERFACTUAL_COUNT = 3
MAX_TRAINING_ROWS = 6000
RETRAINED_MODEL_COUNT = 5
TIMEOUT_SECONDS = 5  # CPU time per row; dice-ml's genetic search may not terminate

type Counterfactuals = list[pd.DataFrame]  # one frame of counterfactual rows for each rejected row


@dataclass(frozen=True)
class RecourseCase:
    """A data set with recourse constraints. Class 1 is the desired outcome."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    fixed: list[str]
    increasing: list[str]
    ranges: dict[str, tuple[int, int]]


class TimeoutModel:
    """Wraps a model to raise `TimeoutError` once the CPU time exceeds `deadline`."""

    def __init__(self, model: Pipeline) -> None:
        self.model = model
        self.deadline = np.inf

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        if time.process_time() > self.deadline:
            raise TimeoutError
        return self.model.predict_proba(rows)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict(rows)


def run_benchmark(data_directory: Path) -> str:
    return f"{compare_with_treecf(data_directory)}\n\n{_compare_with_dice(data_directory)}"


def _compare_with_dice(data_directory: Path) -> str:
    header = [
        "table",
        "model",
        "method",
        "rows helped",
        "keep the constraints",
        "best answers that hold",
        "on all five",
        "columns changed",
        "ms a row",
        "times our time",
    ]
    results = []
    for load_case in (_load_german_credit, _load_adult, _load_telco):
        case = load_case(data_directory)
        for model_name in ("forest", "boosted"):
            results += _compare_methods(case, model_name)
    return format_table(header, results)


def _load_german_credit(data_directory: Path) -> RecourseCase:
    frame = pd.read_csv(data_directory / "credit-g.csv").rename(
        columns=lambda name: name.strip("'")
    )
    is_good_credit = frame.pop("class") == "good"
    fixed = ["age", "personal_status", "foreign_worker", "num_dependents"]
    ranges = {"duration": (6, 60), "credit_amount": (500, 15_000)}
    return RecourseCase(
        "German credit", frame, is_good_credit.astype(int), fixed, ["residence_since"], ranges
    )


def _load_adult(data_directory: Path) -> RecourseCase:
    frame = pd.read_csv(
        data_directory / "adult.csv", na_values="?"
    ).dropna()  # dice-ml rejects missing values
    frame = frame.drop(columns=["fnlwgt", "education"])
    high = frame.pop("income") == ">50K"
    fixed = ["race", "sex", "native.country", "marital.status", "relationship"]
    ranges = {"hours.per.week": (20, 60), "capital.gain": (0, 20_000)}
    return RecourseCase("Adult", frame, high.astype(int), fixed, ["age", "education.num"], ranges)


def _load_telco(data_directory: Path) -> RecourseCase:
    X, y = load_dataset("Telco", data_directory)
    X = X.dropna()
    fixed = ["gender", "SeniorCitizen", "Partner", "Dependents"]
    return RecourseCase("Telco", X, (y[X.index] == "No").astype(int), fixed, ["tenure"], {})


def _compare_methods(case: RecourseCase, model_name: str) -> list[list[object]]:
    train_size = min(MAX_TRAINING_ROWS, int(0.7 * len(case.X)))
    X, X_test, y, _ = train_test_split(case.X, case.y, train_size=train_size, random_state=0)
    model = fit_pipeline(model_name, X, y)
    retrained_models = [
        fit_pipeline(model_name, *subsample_rows(X, y, seed))
        for seed in range(RETRAINED_MODEL_COUNT)
    ]
    rejected_rows = X_test[model.predict(X_test) == 0].head(ROW_COUNT).reset_index(drop=True)
    directions = dict.fromkeys(case.increasing, "up")
    explainer = xc.Explainer(model, fixed=case.fixed, directions=directions, ranges=case.ranges)
    explainer.fit(X, y)
    # The first call builds caches. It is excluded from the timing, as is the setup of dice-ml.
    explainer.recourse(X_test.iloc[-1])

    def search_row_by_row(**options: float) -> Sequence[Sequence[xc.Change]]:
        return [
            explainer.recourse(row, count=COUNTERFACTUAL_COUNT, **options)
            for _, row in rejected_rows.iterrows()
        ]

    searches: dict[str, Callable[[], Sequence[Sequence[xc.Change]]]] = {
        "ours": search_row_by_row,
        "ours, in a batch": lambda: find_recourse(
            explainer.components.recourse_tables,
            explainer.components.settings,
            rejected_rows,
            count=COUNTERFACTUAL_COUNT,
        ),
        "ours, no margin": partial(search_row_by_row, margin=0),
    }
    results: dict[str, tuple[Counterfactuals, float]] = {}
    for name, search in searches.items():
        changes_by_row, seconds = measure_cpu_time(search)
        frames = [
            pd.DataFrame([change.row for change in changes], columns=X.columns)
            for changes in changes_by_row
        ]
        results[name] = (frames, seconds)
    for method in ("random", "genetic"):
        results[f"dice-ml {method}"] = measure_cpu_time(
            _build_dice_search(case, model, X, y, rejected_rows, method)
        )
    return [
        [
            case.name,
            model_name,
            name,
            *_evaluate_counterfactuals(
                case, model, retrained_models, rejected_rows, counterfactuals
            ),
            1000 * seconds / len(rejected_rows),
            seconds / results["ours"][1],
        ]
        for name, (counterfactuals, seconds) in results.items()
    ]


def _build_dice_search(
    case: RecourseCase,
    model: Pipeline,
    X: pd.DataFrame,
    y: pd.Series,
    rejected_rows: pd.DataFrame,
    method: str,
) -> Callable[[], Counterfactuals]:
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    numeric_columns = list(X.select_dtypes("number"))
    object_dtypes = {name: object for name in X if name not in numeric_columns}
    frame = X.astype(object_dtypes).assign(outcome=y)
    dice_data = dice_ml.Data(
        dataframe=frame, continuous_features=numeric_columns, outcome_name="outcome"
    )
    timeout_model = TimeoutModel(model)
    dice = dice_ml.Dice(dice_data, dice_ml.Model(timeout_model, backend="sklearn"), method=method)

    def search_row(row: pd.DataFrame) -> pd.DataFrame:
        # dice-ml has no monotonicity constraints, so each range starts at the row's value.
        ranges = {
            name: [row[name].item(), max(row[name].item(), X[name].max())]
            for name in case.increasing
        }
        ranges |= {name: list(bounds) for name, bounds in case.ranges.items()}
        timeout_model.deadline = time.process_time() + TIMEOUT_SECONDS
        try:
            (examples,) = dice.generate_counterfactuals(
                row.astype(object_dtypes),
                total_CFs=COUNTERFACTUAL_COUNT,
                desired_class=1,
                features_to_vary=[name for name in X if name not in case.fixed],
                permitted_range=ranges,
                posthoc_sparsity_algorithm="binary",  # faster than the default
            ).cf_examples_list
        except TimeoutError:
            return row[:0]
        except UserConfigValidationException as error:
            if "No counterfactuals found" not in str(error):
                raise
            return row[:0]
        frames = (examples.final_cfs_df_sparse, examples.final_cfs_df, row[:0])
        return next(frame for frame in frames if frame is not None)[list(X)]

    def search_all_rows() -> Counterfactuals:
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002 - dice-ml draws from the global generators
        discarded_output = io.StringIO()
        with (
            contextlib.redirect_stdout(discarded_output),
            contextlib.redirect_stderr(discarded_output),
            warnings.catch_warnings(action="ignore"),
        ):
            return [search_row(rejected_rows.iloc[[index]]) for index in range(len(rejected_rows))]

    return search_all_rows


def _evaluate_counterfactuals(
    case: RecourseCase,
    model: Pipeline,
    retrained_models: list[Pipeline],
    rejected_rows: pd.DataFrame,
    counterfactuals: Counterfactuals,
) -> list[object]:
    """Summarize validity, feasibility, robustness and sparsity.

    A row's best counterfactual is the first that flips the prediction and meets the constraints.
    """
    row_indices = np.repeat(
        np.arange(len(rejected_rows)), [len(frame) for frame in counterfactuals]
    )
    modified = pd.concat(counterfactuals, ignore_index=True)
    modified = modified.astype(dict.fromkeys(rejected_rows.select_dtypes("number"), float))
    original = rejected_rows.iloc[row_indices].reset_index(drop=True)
    is_changed = modified.astype(object) != original.astype(object)
    is_valid = model.predict(modified) == 1
    is_feasible = ~is_changed[case.fixed].any(axis=1)
    is_feasible &= (modified[case.increasing] >= original[case.increasing]).all(axis=1)
    for name, (low, high) in case.ranges.items():
        is_feasible &= ~is_changed[name] | modified[name].between(low, high)

    usable_indices = np.flatnonzero(is_valid & is_feasible)
    _, first_indices = np.unique(row_indices[usable_indices], return_index=True)
    best_indices = usable_indices[first_indices]
    best_rows = modified.iloc[best_indices]
    is_robust = np.array([classifier.predict(best_rows) == 1 for classifier in retrained_models])
    return [
        f"{len(best_indices)} of {len(rejected_rows)}",
        f"{is_feasible.mean():.0%}",
        f"{is_robust.mean():.0%}",
        f"{is_robust.all(axis=0).mean():.0%}",
        float(is_changed.iloc[best_indices].sum(axis=1).mean()),
    ]
