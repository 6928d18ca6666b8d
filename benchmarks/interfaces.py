"""Measure the latency of each operation through Python, HTTP and the command line."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

import xai_causal as xc
from benchmarks.cases import TITANIC_PATH, fit_pipeline, generate_dataset, load_dataset
from benchmarks.commands import MODEL_FILE_NAME, post_json, run_command, run_server, save_explainer
from benchmarks.measurement import format_table, measure_cpu_time, measure_wall_time
from xai_causal.comparison.shap_runner import build_shap_runner

REVIEW_ROW_COUNT = 800


def run_benchmark(data_directory: Path) -> str:
    datasets = {name: load_dataset(name, data_directory) for name in ("Titanic", "Adult")}
    datasets["generated 200"] = generate_dataset(200, 5000)
    results = []
    for name, (X, y) in datasets.items():
        with tempfile.TemporaryDirectory() as directory:
            results += [[name, *result] for result in _time_operations(X, y, Path(directory))]
    titanic_arguments = ["explain", TITANIC_PATH, "--target", "Survived", "--row", "25"]
    cold_start_results = [
        ["`xai-causal --help`", _measure_latency(lambda: run_command("--help"), 5)],
        [
            "the Titanic command, with discovery and training",
            _measure_latency(lambda: run_command(*titanic_arguments), 3),
        ],
    ]
    operation_table = format_table(
        ["table", "feature", "Python", "HTTP", "command, from cold"], results
    )
    return "\n".join(
        [
            operation_table,
            format_table(["from cold", "ms"], cold_start_results),
            _time_reports(data_directory),
        ]
    )


def _time_operations(X: pd.DataFrame, y: pd.Series, directory: Path) -> list[list[object]]:
    explainer = xc.Explainer(fit_pipeline("forest", X, y))
    rows_path = directory / "rows.csv"
    X.assign(**{y.name: y}).to_csv(directory / "all.csv", index=False)
    X[:100].to_csv(rows_path, index=False)
    fit_ms = _measure_latency(lambda: explainer.fit(X, y).graph_, 1)
    options = save_explainer(explainer, directory)
    fit_arguments = ["fit", directory / "all.csv", "--target", y.name, "-o", directory / "new.xai"]
    fit_arguments += ["--model", directory / MODEL_FILE_NAME]
    results: list[list[object]] = [
        ["fit", fit_ms, "", _measure_latency(lambda: run_command(*fit_arguments), 1)]
    ]

    records = json.loads(X[:100].to_json(orient="records"))
    row = records[1]
    column = X.columns[0]
    changes = {column: records[0][column]}
    # Each operation has a Python call, an HTTP route, a request body and command-line options.
    operations: dict[str, tuple[Callable[[], object], str, dict[str, object], list[object]]] = {
        "explain": (
            lambda: explainer.explain(row).to_text(),
            "/explain?format=text",
            {"row": row},
            ["--row", "2"],
        ),
        "as HTML": (
            lambda: explainer.explain(row).to_html(),
            "/explain?format=html",
            {"row": row},
            ["--row", "2", "--format", "html"],
        ),
        "with unknown facts": (
            lambda: explainer.explain(row, unknown=column).to_text(),
            "/explain?format=text",
            {"row": row, "unknown": [column]},
            ["--row", "2", "--unknown", column],
        ),
        "what if": (
            lambda: explainer.what_if(row, changes),
            "/what-if",
            {"row": row, "changes": changes},
            ["--row", "2", "--what-if", f"{column}={changes[column]}"],
        ),
        "recourse": (
            lambda: explainer.recourse(row),
            "/recourse",
            {"row": row},
            ["--row", "2", "--recourse"],
        ),
        "without a fact": (
            lambda: explainer.evaluate_without(row, [column]),
            "/without",
            {"row": row, "facts": [column]},
            ["--row", "2", "--without", column],
        ),
        "stable ranges": (
            lambda: explainer.find_stable_ranges(row),
            "/stable-ranges",
            {"row": row},
            ["--row", "2", "--stable-ranges"],
        ),
        "letter": (
            lambda: explainer.explain(row).to_text(style="letter"),
            "/explain?format=text&style=letter",
            {"row": row},
            ["--row", "2", "--style", "letter"],
        ),
        "100 rows": (
            lambda: [explanation.to_dict() for explanation in explainer.explain_many(records)],
            "/explain-many",
            {"rows": records},
            ["-o", directory / "out.jsonl"],
        ),
    }
    with run_server(options) as (_, connect):
        for name, (call, route, body, extra_options) in operations.items():
            http_ms = _measure_latency(partial(post_json, connect(), route, body), 3)
            command_ms = _measure_latency(
                partial(run_command, "explain", rows_path, *options, *extra_options), 1
            )
            results.append([name, _measure_latency(call, 3), http_ms, command_ms])
        change_body = {"before": records[0], "after": row}
        change_arguments = ["explain-change", rows_path, *options, "--before=1", "--after=2"]
        change_calls = (
            partial(explainer.explain_change, **change_body),
            partial(post_json, connect(), "/explain-change", change_body),
            partial(run_command, *change_arguments),
        )
        results.append(["change", *(_measure_latency(call, 1) for call in change_calls)])

    review_path = directory / "review.csv"
    X.assign(**{y.name: y})[:REVIEW_ROW_COUNT].to_csv(review_path, index=False)
    review = partial(explainer.review_model, X[:REVIEW_ROW_COUNT], y[:REVIEW_ROW_COUNT])
    review_command = partial(run_command, "review", review_path, *options, "--target", y.name)
    results.append(["review", _measure_latency(review, 1), "", _measure_latency(review_command, 1)])
    return results


def _time_reports(data_directory: Path) -> str:
    """Time all Titanic reports, including the fit and recourse, against shap's values alone."""
    X, y = load_dataset("Titanic", data_directory)
    results = []
    for name in ("forest", "linear"):
        explainer = xc.Explainer(fit_pipeline(name, X, y))
        _, fit_seconds = measure_cpu_time(partial(explainer.fit, X, y))
        with tempfile.TemporaryDirectory() as directory:
            _, write_seconds = measure_cpu_time(partial(xc.write_report, explainer, X, directory))
        report_seconds = fit_seconds + write_seconds
        shap_runner = build_shap_runner(explainer)
        shap_runner.precompile_kernels()
        _, shap_seconds = measure_cpu_time(partial(shap_runner.explain_rows, X))
        results.append([name, report_seconds, shap_seconds, shap_seconds / report_seconds])
    return format_table(["model", "891 reports, s", "shap's values, s", "times faster"], results)


def _measure_latency(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median wall-clock time of `function`, in milliseconds."""
    return 1000 * median(measure_wall_time(function)[1] for _ in range(repeat_count))
