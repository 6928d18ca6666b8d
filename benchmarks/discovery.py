"""Measure the accuracy of causal discovery, against the paper's method and chi-square FCI."""

import contextlib
import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import xai_causal as xc
from benchmarks.measurement import format_table
from benchmarks.networks import NETWORKS, sample_network
from tests.simulators import SimulatedTable, simulate_mixed_table

ROW_COUNTS = (500, 5_000, 20_000)
NOISE_RUN_COUNT = 100
SUMMARY_GROUPS = ("nothing hidden", "all, hidden causes too", "Sachs measurements")
HEADER = [
    "cases",
    "samples",
    "true edges",
    "errors",
    "refine=False",
    "chi-square FCI",
    "edges from the encodings",
    "trusted arrows true",
    "true arrows trusted",
]


def run_benchmark(data_directory: Path) -> str:
    counts_by_group: dict[str, Counter[str]] = defaultdict(Counter)
    for group, case in _iter_cases(data_directory):
        counts = _evaluate_case(case)
        counts_by_group[group].update(counts)
        counts_by_group["all, hidden causes too"].update(counts)
        if not case.latent_nodes:
            counts_by_group["nothing hidden"].update(counts)
    counts_by_group["Sachs measurements"].update(_evaluate_case(_load_sachs(data_directory)))
    groups = sorted(counts_by_group, key=lambda group: group in SUMMARY_GROUPS)
    results = [[group, *_format_counts(counts_by_group[group])] for group in groups]
    noise_edge_count = _count_noise_edges(data_directory)
    return (
        f"{format_table(HEADER, results)}\n"
        f"A noise column was linked to the target in "
        f"{noise_edge_count} of {NOISE_RUN_COUNT} runs.\n"
    )


def run_causal_learn_fci(data: np.ndarray, test_name: str) -> np.ndarray:
    """Return the matrix of edge marks from causal-learn's FCI."""
    from causallearn.search.ConstraintBased.FCI import fci

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return fci(data, test_name, 0.01, show_progress=False)[0].graph


def _iter_cases(data_directory: Path) -> Iterator[tuple[str, SimulatedTable]]:
    for seed, row_count in enumerate(ROW_COUNTS):
        for name in NETWORKS:
            yield name, sample_network(data_directory / "networks" / f"{name}.bif", row_count, seed)
        for column_count in (10, 20, 40):
            case = simulate_mixed_table(column_count, row_count, seed)
            yield f"mixed, {column_count} columns", case
        confounded_case = simulate_mixed_table(20, row_count, 10 + seed, latent_count=3)
        yield "mixed, 20 columns, 3 hidden causes", confounded_case


def _load_sachs(data_directory: Path) -> SimulatedTable:
    frame = pd.read_csv(data_directory / "sachs.2005.continuous.txt", sep="\t")
    graph_text = (data_directory / "sachs.2005.ground.truth.graph.txt").read_text()
    return SimulatedTable(frame, "akt", nx.DiGraph(re.findall(r"(\w+) -> (\w+)", graph_text)))


def _evaluate_case(case: SimulatedTable) -> dict[str, int]:
    true_skeleton = case.compute_skeleton()

    def count_errors(graph: xc.CausalGraph) -> int:
        return len(true_skeleton ^ {frozenset((edge.source, edge.target)) for edge in graph.edges})

    graph = xc.discover(case.frame, case.target)
    unrefined_graph = xc.discover(case.frame, case.target, refine=False, bootstrap=0)
    trusted_edges = [edge for edge in graph.edges if edge.trusted and edge.target != case.target]
    return {
        "samples": 1,
        "true_edges": len(true_skeleton),
        "errors": count_errors(graph),
        "unrefined_errors": count_errors(unrefined_graph),
        "chi_square_errors": len(true_skeleton ^ _compute_chi_square_skeleton(case.frame)),
        "edges": len(graph.edges),
        "encoding_edges": sum(edge.origin == "encoding" for edge in graph.edges),
        "trusted": len(trusted_edges),
        "correct": sum(case.dag.has_edge(edge.source, edge.target) for edge in trusted_edges),
        "true_feature_edges": sum(case.target not in pair for pair in true_skeleton),
    }


def _compute_chi_square_skeleton(frame: pd.DataFrame) -> set[frozenset[str]]:
    """Run chi-square FCI on terciles of the numeric columns, as causal-learn has no mixed test."""
    columns = [
        pd.qcut(values, 3) if values.dtype == float else values for _, values in frame.items()
    ]
    codes = np.column_stack([pd.factorize(values)[0] for values in columns])
    marks = run_causal_learn_fci(codes, "chisq")
    return {frozenset(frame.columns[pair]) for pair in np.argwhere(marks)}


def _format_counts(counts: Counter[str]) -> list[object]:
    def format_ratio(numerator: str, denominator: str) -> str:
        return f"{counts[numerator] / counts[denominator]:.0%}" if counts[denominator] else "-"

    return [
        counts["samples"],
        counts["true_edges"],
        counts["errors"],
        counts["unrefined_errors"],
        counts["chi_square_errors"],
        format_ratio("encoding_edges", "edges"),
        format_ratio("correct", "trusted"),
        format_ratio("correct", "true_feature_edges"),
    ]


def _count_noise_edges(data_directory: Path) -> int:
    """Count the runs in which a numeric or categorical noise column has an edge to the target."""
    edge_count = 0
    for seed in range(NOISE_RUN_COUNT):
        row_count = (500, 2_000)[seed // 2 % 2]
        rng = np.random.default_rng(NOISE_RUN_COUNT + seed)
        if seed % 2:
            case = simulate_mixed_table(10, row_count, seed)
        else:
            case = sample_network(data_directory / "networks" / "asia.bif", row_count, seed)
        noise = rng.normal(size=row_count) if seed % 3 else rng.choice(list("abcd"), row_count)
        graph = xc.discover(case.frame.assign(noise=noise), case.target, bootstrap=0)
        if any((edge.source, edge.target) == ("noise", case.target) for edge in graph.edges):
            edge_count += 1
    return edge_count
