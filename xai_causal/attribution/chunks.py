"""Shapley values of many rows in chunks, on several threads if the engine releases the GIL."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import pandas as pd

from xai_causal.attribution.engine import BatchEvaluation, ShapleyEngine, ShapleyValues
from xai_causal.errors import XaiCausalError

MIN_CHUNK_ROWS = 64  # a smaller chunk is not worth a thread of its own


class EvaluatedChunk(NamedTuple):
    row_slice: slice
    evaluation: BatchEvaluation
    shapley_values: ShapleyValues


def iter_evaluated_chunks(
    engine: ShapleyEngine, rows: pd.DataFrame, *, max_chunk_rows: int, jobs: int | None
) -> Iterator[EvaluatedChunk]:
    """Yield the chunks in row order. The model is called only from the calling thread.

    `jobs` is the number of threads, or None for one per core.
    """
    thread_count = _resolve_thread_count(engine, len(rows), jobs)
    rows_per_thread = max(MIN_CHUNK_ROWS, math.ceil(len(rows) / thread_count))
    chunk_size = min(max_chunk_rows, engine.max_batch_rows, rows_per_thread)
    evaluations = _iter_evaluations(engine, rows, chunk_size)
    if thread_count == 1:
        for row_slice, evaluation in evaluations:
            yield EvaluatedChunk(row_slice, evaluation, evaluation.compute_shapley_values())
        return

    pending: deque[tuple[slice, BatchEvaluation, Future[ShapleyValues]]] = deque()

    def collect_oldest_chunk() -> EvaluatedChunk:
        row_slice, evaluation, future = pending.popleft()
        return EvaluatedChunk(row_slice, evaluation, future.result())

    with ThreadPoolExecutor(thread_count) as pool:
        for row_slice, evaluation in evaluations:
            pending.append((row_slice, evaluation, pool.submit(evaluation.compute_shapley_values)))
            if len(pending) > thread_count:
                yield collect_oldest_chunk()
        while pending:
            yield collect_oldest_chunk()


def _resolve_thread_count(engine: ShapleyEngine, row_count: int, jobs: int | None) -> int:
    if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
        raise XaiCausalError(f"The number of jobs must be an integer >= 1, got {jobs!r}.")
    # Without a parsed model the solver calls the user's model, which may not be thread-safe.
    if not engine.parsed_model or row_count <= MIN_CHUNK_ROWS:
        return 1
    from joblib import cpu_count  # it reads the container's limits at each call

    return jobs or cpu_count()


def _iter_evaluations(
    engine: ShapleyEngine, rows: pd.DataFrame, chunk_size: int
) -> Iterator[tuple[slice, BatchEvaluation]]:
    for start in range(0, len(rows), chunk_size):
        row_slice = slice(start, start + chunk_size)
        chunk = rows if len(rows) <= chunk_size else rows.iloc[row_slice]  # `iloc` is slow
        yield row_slice, engine.evaluate_batch(chunk)
