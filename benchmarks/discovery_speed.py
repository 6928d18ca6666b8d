"""Time `discover` against other FCI implementations on the same two one-hot encodings.

"FCI" times only the search, on matrices that are given. "From the table" also counts the way from
the raw table to the matrices: for us `discover(refine=False, bootstrap=0)`, and for tetrad-port,
which takes numbers only, `pandas.get_dummies` on terciles of the continuous columns.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import xai_causal as xc
from benchmarks.cases import TITANIC_PATH
from benchmarks.discovery import run_causal_learn_fci
from benchmarks.measurement import compute_geometric_mean, format_table, measure_cpu_time
from benchmarks.networks import sample_network
from tests.simulators import simulate_mixed_table
from xai_causal.data.schema import MAX_DISCRETE_VALUES, infer_schema
from xai_causal.discovery.encoding import ENCODINGS, build_dual_encoding
from xai_causal.discovery.fci import run_fci
from xai_causal.discovery.independence import FisherZTest
from xai_causal.discovery.sample import prepare_sample

TARGETS = {
    "adult.csv": "income",
    "ames-housing.txt": "SalePrice",
    "bank.csv": "y",
    "credit-g.csv": "'class'",
    "german-credit.csv": "default",
    "insurance-charges.csv": "charges",
    "penguins.csv": "species",
    "pima-diabetes.csv": "Outcome",
    "sachs.2005.continuous.txt": "akt",
}


def run_benchmark(data_directory: Path) -> str:
    targets_by_path = {TITANIC_PATH: "Survived"}
    targets_by_path.update({data_directory / name: target for name, target in TARGETS.items()})
    dataset_rows = []
    for path, target in targets_by_path.items():
        frame = pd.read_csv(path, sep=None, engine="python")
        graph, seconds = measure_cpu_time(partial(xc.discover, frame, target))
        dataset_rows.append([path.name, len(frame), frame.shape[1], len(graph.edges), seconds])

    # This call keeps the import of causal-learn out of the timings.
    run_causal_learn_fci(np.random.default_rng(0).normal(size=(50, 3)), "fisherz")
    cases = {
        name: sample_network(data_directory / "networks" / f"{name}.bif", 5_000, 0)
        for name in ("child", "insurance", "alarm")
    }
    cases["mixed, 20 columns"] = simulate_mixed_table(20, 5_000, 0)
    timings = {name: _time_implementations(case.frame, case.target) for name, case in cases.items()}
    timings["German credit"] = _time_implementations(
        pd.read_csv(data_directory / "german-credit.csv"), "default"
    )
    header = ["table", *timings["German credit"]]
    timing_rows = [[name, *timing.values()] for name, timing in timings.items()]
    speedups = [
        f"{name}: {compute_geometric_mean(timing[name] for timing in timings.values()):.1f}\n"
        for name in header
        if "times faster" in name
    ]
    return "\n".join(
        [
            format_table(header, timing_rows),
            *speedups,
            format_table(["table", "rows", "columns", "edges", "defaults, s"], dataset_rows),
        ]
    )


def _time_implementations(frame: pd.DataFrame, target: str) -> dict[str, float]:
    schema = infer_schema(frame.drop(columns=target), {})
    sample = prepare_sample(frame, schema, target, None, cuts={}, rng=np.random.default_rng(0))
    encoding = build_dual_encoding(sample.variables)
    matrices = [
        encoding.build_matrix()[encoding.select_dummies(name)].T.astype(float) for name in ENCODINGS
    ]
    _, causal_learn_seconds = measure_cpu_time(
        lambda: [run_causal_learn_fci(matrix, "fisherz") for matrix in matrices]
    )
    tetrad_seconds = _measure_median_time(lambda: list(map(_run_tetrad_fci, matrices)))
    fci_seconds = _measure_median_time(lambda: list(map(_run_xai_causal_fci, matrices)))
    unrefined_seconds = _measure_median_time(
        partial(xc.discover, frame, target, refine=False, bootstrap=0)
    )
    tetrad_table_seconds = _measure_median_time(partial(_run_tetrad_on_table, frame))
    _, default_seconds = measure_cpu_time(partial(xc.discover, frame, target))
    return {
        "dummies": matrices[0].shape[1],
        "causal-learn, s": causal_learn_seconds,
        "tetrad-port, s": tetrad_seconds,
        "our FCI, s": fci_seconds,
        "FCI, times faster": tetrad_seconds / fci_seconds,
        "tetrad-port from the table, s": tetrad_table_seconds,
        "ours from the table, s": unrefined_seconds,
        "from the table, times faster": tetrad_table_seconds / unrefined_seconds,
        "defaults, s": default_seconds,
    }


def _measure_median_time(function: Callable[[], object]) -> float:
    return float(np.median([measure_cpu_time(function)[1] for _ in range(5)]))


def _run_xai_causal_fci(matrix: np.ndarray) -> None:
    correlation = np.corrcoef(matrix.T)
    run_fci(FisherZTest(correlation, len(matrix), 0.01), np.zeros_like(correlation, dtype=bool))


def _run_tetrad_on_table(frame: pd.DataFrame) -> None:
    columns = [
        pd.qcut(values, 3, duplicates="drop")
        if values.dtype.kind in "if" and values.nunique() > MAX_DISCRETE_VALUES
        else values
        for _, values in frame.items()
    ]
    dummies = [pd.get_dummies(values).to_numpy(float) for values in columns]
    for levels in ENCODINGS.values():
        _run_tetrad_fci(np.hstack([block[:, levels] for block in dummies]))


def _run_tetrad_fci(matrix: np.ndarray) -> None:
    from tetrad_port import TetradPort

    frame = pd.DataFrame(matrix).add_prefix("x")
    TetradPort().run_fci(frame, alpha=0.01, initial_algorithm="pc")
