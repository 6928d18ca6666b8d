"""Measure the time and memory of `fit` and `explain_many` for very large tree ensembles."""

from pathlib import Path

from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks.cases import MAX_TRAINING_ROWS, fit_and_explain_first_row, generate_dataset
from benchmarks.measurement import (
    format_table,
    map_in_new_processes,
    measure_cpu_time,
    start_memory_tracking,
)
from benchmarks.trees import TreeModel, encode_dataset

LARGE_MODELS = ("1,000 trees of depth 10", "forest on 100,000 rows")


def run_benchmark(data_directory: Path) -> str:
    return format_table(
        ["model", "engine", "fit, s", "a row, ms", "MiB beyond the model"],
        map_in_new_processes(_measure_memory, LARGE_MODELS),
    )


def _measure_memory(model_name: str) -> list[object]:
    model: TreeModel
    if model_name.startswith("forest"):
        X, y = generate_dataset(25, 100_000)
        X = X.select_dtypes("number")
        model = RandomForestClassifier(random_state=0)
    else:
        X, y = encode_dataset(*generate_dataset(20, MAX_TRAINING_ROWS))
        model = XGBClassifier(n_estimators=1000, max_depth=10, learning_rate=0.02, n_jobs=1)
    model.fit(X, y)
    get_added_memory = start_memory_tracking()
    explainer, fit_seconds = measure_cpu_time(lambda: fit_and_explain_first_row(model, X, y))
    rows = X[:100]
    _, explain_seconds = measure_cpu_time(lambda: explainer.explain_many(rows))
    milliseconds_per_row = 1000 * explain_seconds / len(rows)
    return [model_name, explainer.engine_, fit_seconds, milliseconds_per_row, get_added_memory()]
