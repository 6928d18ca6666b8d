"""Run a batch's chunks in local worker processes."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from operator import methodcaller

from tqdm import tqdm

from xai_causal.batch.job import BatchJob, Chunk, ChunkResult, run_serialized_job, serialize_job
from xai_causal.errors import XaiCausalError

MIN_SECONDS_PER_PROCESS = 6  # with less work than this, a process costs more to start than it saves
PENDING_CHUNKS_PER_PROCESS = 2
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"
)

_serialized_job = b""  # `_initialize_worker` sets this in each worker process


def iter_ordered_results[Future](
    submit_chunk: Callable[[Chunk], Future],
    chunks: Iterable[Chunk],
    get_max_pending: Callable[[], int],
    get_result: Callable[[Future], ChunkResult] = methodcaller("result"),
) -> Iterator[ChunkResult]:
    """Yield the chunks' results in order, and bound memory by limiting the pending futures."""
    pending_futures: deque[Future] = deque()
    for chunk in chunks:
        pending_futures.append(submit_chunk(chunk))
        if len(pending_futures) > get_max_pending():
            yield get_result(pending_futures.popleft())
    while pending_futures:
        yield get_result(pending_futures.popleft())


def run_locally(
    job: BatchJob, chunks: Iterator[Chunk], row_count: int, jobs: int | None
) -> Generator[ChunkResult]:
    """Yield the chunks' results. If `jobs` is None, the first chunk's duration determines it."""
    process_count = jobs
    if process_count is None:
        start_time = time.perf_counter()
        first_result = job.run_chunk(next(chunks))
        yield first_result
        process_count = _choose_process_count(
            seconds_per_chunk=time.perf_counter() - start_time,
            remaining_chunk_count=row_count / first_result.row_count - 1,
        )

    serialized_job = None
    if process_count > 1:
        try:
            serialized_job = serialize_job(job)
        except XaiCausalError:
            if jobs:  # the user asked for processes, so running in one is no valid fallback
                raise
    if serialized_job is None:
        yield from map(job.run_chunk, chunks)
    else:
        yield from _run_in_processes(serialized_job, chunks, process_count)


def _choose_process_count(seconds_per_chunk: float, remaining_chunk_count: float) -> int:
    from joblib import cpu_count

    max_useful_count = seconds_per_chunk * remaining_chunk_count / MIN_SECONDS_PER_PROCESS
    return int(min(cpu_count(only_physical_cores=True), remaining_chunk_count, max_useful_count))


def _run_in_processes(
    serialized_job: bytes, chunks: Iterable[Chunk], process_count: int
) -> Iterator[ChunkResult]:
    # Unlike multiprocessing, loky neither forks nor runs the user's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    worker_connection, parent_connection = Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        process_count,
        initializer=_initialize_worker,
        initargs=(serialized_job, worker_connection),
        env=_SINGLE_THREAD_ENVIRONMENT,
    )
    try:
        yield from iter_ordered_results(
            submit_chunk=lambda chunk: pool.submit(_run_chunk, chunk),
            chunks=chunks,
            get_max_pending=lambda: PENDING_CHUNKS_PER_PROCESS * process_count,
        )
    except BrokenProcessPool as error:
        raise XaiCausalError(
            "A worker process died, perhaps for lack of memory. Try fewer processes."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
        parent_connection.close()


def _initialize_worker(serialized_job: bytes, connection: Connection) -> None:
    global _serialized_job
    _serialized_job = serialized_job
    tqdm.set_lock(threading.RLock())  # the default lock is a semaphore, which a killed worker leaks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent terminates the workers
    threading.Thread(target=_exit_with_parent, args=(connection,), daemon=True).start()


def _exit_with_parent(connection: Connection) -> None:
    """Exit when the parent's end of the pipe closes, which happens even after SIGKILL."""
    with suppress(EOFError, OSError):
        connection.recv()
    os._exit(1)


def _run_chunk(chunk: Chunk) -> ChunkResult:
    return run_serialized_job(_serialized_job, chunk)
