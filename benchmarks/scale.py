"""Measure the time and peak memory of fitting and explaining large tables."""

from pathlib import Path

from benchmarks.cases import fit_and_explain_first_row, fit_pipeline, generate_dataset
from benchmarks.measurement import (
    format_table,
    map_in_new_processes,
    measure_cpu_time,
    start_memory_tracking,
)

CASES = [  # (columns, rows, model)
    (5, 1_000_000, "boosted"),
    (20, 1_000_000, "boosted"),
    (200, 5_000, "boosted"),
    (200, 1_000_000, "boosted"),
    (200, 1_000_000, "built-in"),
]
EXPLAINED_ROW_COUNT = 200


def run_benchmark(data_directory: Path) -> str:
    header = ["columns", "rows", "model", "data, MiB", "fit, s", "a row, ms", "MiB beyond it"]
    return format_table(header, map_in_new_processes(_measure_case, CASES))


def _measure_case(case: tuple[int, int, str]) -> list[object]:
    column_count, row_count, model_name = case
    X, y = generate_dataset(column_count, row_count)
    model = None if model_name == "built-in" else fit_pipeline(model_name, X, y)
    get_added_memory = start_memory_tracking()
    explainer, fit_seconds = measure_cpu_time(lambda: fit_and_explain_first_row(model, X, y))
    rows = X[:EXPLAINED_ROW_COUNT]
    _, explain_seconds = measure_cpu_time(
        lambda: [explanation.to_text() for explanation in explainer.explain_many(rows)]
    )
    data_mebibytes = float(X.memory_usage(deep=True).sum()) / 2**20
    return [
        column_count,
        f"{row_count:,}",
        model_name,
        data_mebibytes,
        fit_seconds,
        1000 * explain_seconds / EXPLAINED_ROW_COUNT,
        get_added_memory(),
    ]
