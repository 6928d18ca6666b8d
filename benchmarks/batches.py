"""Measure how the time and memory of `xai-causal explain` grow with ten times the rows."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.cases import fit_pipeline, load_dataset
from benchmarks.commands import save_explainer, start_command
from benchmarks.measurement import format_table
from xai_causal import Explainer

ROW_COUNT = 1_000


def run_benchmark(data_directory: Path) -> str:
    X, y = load_dataset("German credit", data_directory)
    explainer = Explainer(fit_pipeline("linear", X, y)).fit(X, y)
    results = []
    with tempfile.TemporaryDirectory() as directory:
        load_options = save_explainer(explainer, Path(directory))
        for suffix, job_count in (("parquet", 1), ("jsonl", 2)):
            output_path = Path(directory, f"out.{suffix}")
            options = [*load_options, "--jobs", job_count]
            small_costs = _measure_command(X, ROW_COUNT, output_path, options)
            large_costs = _measure_command(X, 10 * ROW_COUNT, output_path, options)
            ratios = [
                f"{large / small:.2f} times"
                for small, large in zip(small_costs, large_costs, strict=True)
            ]
            results.append([suffix, job_count, ROW_COUNT, *small_costs])
            results.append([suffix, job_count, 10 * ROW_COUNT, *large_costs])
            results.append([suffix, job_count, "growth", *ratios])
    header = ["Output", "Processes", "Rows", "Seconds", "CPU seconds", "Peak MiB"]
    return format_table(header, results)


def _measure_command(
    X: pd.DataFrame, row_count: int, output_path: Path, options: Sequence[object]
) -> list[float]:
    """Return the wall-clock seconds, CPU seconds and peak MiB of the command and its workers."""
    input_path = output_path.with_name("rows.csv")
    X.sample(row_count, replace=True, random_state=0).to_csv(input_path, index=False)
    cpu_seconds_by_pid = {}
    peak_bytes = 0
    start_time = time.perf_counter()
    with start_command("explain", input_path, "-o", output_path, *options) as command:
        while command.poll() is None:
            with suppress(psutil.Error):  # a process can exit between two queries
                processes = [command, *command.children(recursive=True)]
                resident_bytes = sum(process.memory_info().rss for process in processes)
                peak_bytes = max(peak_bytes, resident_bytes)
                for process in processes:
                    cpu_times = process.cpu_times()
                    cpu_seconds_by_pid[process.pid] = cpu_times.user + cpu_times.system
            time.sleep(0.1)
        assert command.returncode == 0, command.stderr.read()
    return [time.perf_counter() - start_time, sum(cpu_seconds_by_pid.values()), peak_bytes / 2**20]
