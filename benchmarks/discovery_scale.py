"""Measure the time and memory of `discover`, with its defaults, on wide and long tables."""

from pathlib import Path

import xai_causal as xc
from benchmarks.measurement import (
    format_table,
    map_in_new_processes,
    measure_cpu_time,
    start_memory_tracking,
)
from tests.simulators import simulate_mixed_table

SIZES = ((100, 100_000), (200, 1_000_000))  # (columns, rows)


def run_benchmark(data_directory: Path) -> str:
    header = ["columns", "rows", "seconds", "MiB beyond the data", "true edges", "errors"]
    return format_table(header, map_in_new_processes(_measure_discovery, SIZES))


def _measure_discovery(size: tuple[int, int]) -> list[object]:
    column_count, row_count = size
    case = simulate_mixed_table(column_count, row_count, seed=0)
    get_added_memory = start_memory_tracking()
    graph, seconds = measure_cpu_time(lambda: xc.discover(case.frame, case.target))
    skeleton = {frozenset((edge.source, edge.target)) for edge in graph.edges}
    true_skeleton = case.compute_skeleton()
    return [
        f"{column_count:,}",
        f"{row_count:,}",
        seconds,
        get_added_memory(),
        len(true_skeleton),
        len(skeleton ^ true_skeleton),
    ]
