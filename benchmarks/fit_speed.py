"""Time `fit` against an earlier commit, and the Titanic command against a script that calls shap.

Every measurement is the CPU time of a new single-threaded process. A first run starts with an empty
numba cache, and a later run reuses it. `fit` explains a default LightGBM model, and is timed after
the import of `Explainer`, so it includes loading numba. It defers the graph search and its
bootstrap, so two more times are counted from the same start: until the first explanation's text,
and then until the complete graph. Peak memory is that of the whole process.

The baseline is the checkout in the environment variable XAI_CAUSAL_BASELINE, or else is extracted
with `git archive`. It runs once, on a numba cache that a small table has filled, for two minutes.
"""

import io
import json
import os
import pickle
import resource
import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cases import (
    TITANIC_PATH,
    Dataset,
    convert_to_categories,
    fit_lightgbm,
    generate_dataset,
    load_dataset,
)
from benchmarks.commands import ENVIRONMENT
from benchmarks.measurement import format_table

BASELINE_COMMIT = "1f3efd9"
REPOSITORY = Path(__file__).parent.parent
COMMAND_RUN_COUNT = 3
FIT_HEADER = [
    "table",
    "baseline, s",
    "fit, s",
    "times faster",
    "baseline: first explanation, s",
    "first explanation, s",
    "times faster",
    "with the graph, s",
    "times faster",
    "first run: fit, s",
    "first run: first explanation, s",
    "first run: with the graph, s",
    "baseline MiB",
    "MiB",
    "edges",
    "differing edges",
]
SHAP_SCRIPT = """
import sys
import pandas as pd
import shap
from sklearn.ensemble import RandomForestClassifier

table = pd.read_csv(sys.argv[1])
X = table[["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]]
X = pd.get_dummies(X, dtype=float).fillna(X["Age"].median())
model = RandomForestClassifier(min_samples_leaf=3, random_state=0).fit(X, table["Survived"])
print(shap.TreeExplainer(model)(X[24:25]))
"""


def run_benchmark(data_directory: Path) -> str:
    datasets = {
        "breast cancer": load_dataset("breast cancer", data_directory),
        "Ames": load_dataset("Ames", data_directory),
        "3,000 rows, 500 columns": generate_dataset(500, 3_000),
    }
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        baseline = _prepare_baseline(directory)
        fit_rows = [
            [name, *_compare_fit(dataset, baseline, directory)]
            for name, dataset in datasets.items()
        ]
        command_table = _compare_command(directory)
    return f"{format_table(FIT_HEADER, fit_rows)}\n{command_table}"


def _prepare_baseline(directory: Path) -> Path:
    """Return the baseline's checkout, after filling its numba cache in `directory`."""
    checkout = Path(os.environ.get("XAI_CAUSAL_BASELINE", directory / "baseline"))
    if "XAI_CAUSAL_BASELINE" not in os.environ:
        command = ["git", "archive", BASELINE_COMMIT]
        archive = subprocess.check_output(command, cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar_file:
            tar_file.extractall(checkout)
    case_path = _write_case(generate_dataset(10, 2_000), directory)
    _measure_fit(case_path, checkout, directory / "baseline-cache")
    return checkout


def _write_case(dataset: Dataset, directory: Path) -> Path:
    X, y = dataset
    X = convert_to_categories(X)
    path = directory / "case.pickle"
    path.write_bytes(pickle.dumps((fit_lightgbm(X, y), X, y)))
    return path


def _compare_fit(dataset: Dataset, baseline: Path, directory: Path) -> list[object]:
    case_path = _write_case(dataset, directory)
    old = _measure_fit(case_path, baseline, directory / "baseline-cache")
    with TemporaryDirectory() as cache_directory:
        first = _measure_fit(case_path, REPOSITORY, Path(cache_directory))
        new = _measure_fit(case_path, REPOSITORY, Path(cache_directory))
    return [
        old["fit_seconds"],
        new["fit_seconds"],
        old["fit_seconds"] / new["fit_seconds"],
        old["explanation_seconds"],
        new["explanation_seconds"],
        old["explanation_seconds"] / new["explanation_seconds"],
        new["graph_seconds"],
        old["graph_seconds"] / new["graph_seconds"],
        first["fit_seconds"],
        first["explanation_seconds"],
        first["graph_seconds"],
        old["peak_mebibytes"],
        max(first["peak_mebibytes"], new["peak_mebibytes"]),
        len(new["edges"]),
        len(set(map(tuple, new["edges"])) - set(map(tuple, old["edges"]))),
    ]


def _measure_fit(case_path: Path, checkout: Path, cache_directory: Path) -> dict[str, Any]:
    script = Path(__file__).with_name("fit_process.py")
    output, _ = _run_python([script, case_path], checkout, cache_directory)
    return json.loads(output)


def _compare_command(directory: Path) -> str:
    config_path = TITANIC_PATH.with_suffix(".toml")
    command = ["-m", "xai_causal", "explain", TITANIC_PATH, "--config", config_path, "--row", "25"]
    seconds: dict[str, list[float]] = {"shap script": [], "first run": [], "later run": []}
    for run in range(COMMAND_RUN_COUNT):
        cache_directory = directory / f"command-cache-{run}"
        for name, times in seconds.items():
            arguments = ["-c", SHAP_SCRIPT, TITANIC_PATH] if name == "shap script" else command
            times.append(_run_python(arguments, REPOSITORY, cache_directory)[1])
    script_seconds = median(seconds["shap script"])
    rows = [
        [name, median(times), median(times) / script_seconds] for name, times in seconds.items()
    ]
    return format_table(["Titanic from cold", "s", "ratio to the script"], rows)


def _run_python(arguments: list[Any], checkout: Path, cache_directory: Path) -> tuple[bytes, float]:
    """Return the standard output and the CPU seconds of a new interpreter."""
    paths = {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": str(cache_directory)}
    start_seconds = _get_child_cpu_time()
    output = subprocess.check_output(
        [sys.executable, "-P", *arguments], env=os.environ | ENVIRONMENT | paths
    )
    return output, _get_child_cpu_time() - start_seconds


def _get_child_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
