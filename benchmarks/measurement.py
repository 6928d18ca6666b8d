"""Time and memory measurement, and the formatting of result tables."""

import ctypes
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow


def measure_cpu_time[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function` and its CPU seconds, which other load barely affects."""
    start_time = time.process_time()
    result = function()
    return result, time.process_time() - start_time


def measure_wall_time[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function` and its wall-clock seconds, which include other processes."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def start_memory_tracking() -> Callable[[], float]:
    """Return a function that reports the growth of peak RSS since this call, in MiB. Linux only."""
    # Memory that the allocators have cached would hide new allocations.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    pyarrow.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak RSS
    initial_peak = _read_peak_memory()
    return lambda: _read_peak_memory() - initial_peak


def _read_peak_memory() -> float:
    status = Path("/proc/self/status").read_text()
    kibibytes = int(status.split("VmHWM:")[1].split()[0])
    return kibibytes / 1024


def map_in_new_processes[T](function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
    """Map `function` sequentially with one process per call, which isolates each peak RSS."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(function, *arguments))


def compute_geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table. Floats below 100 have three significant digits."""
    lines = [header, ["---"] * len(header)]
    lines += [[_format_cell(value) for value in row] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
