"""A queue that runs all requests' tasks on one thread, since a model may not be thread-safe.

Requests that are waiting when the thread becomes free can share one call (dynamic batching).
The thread never waits for a batch to fill, so a lone request is not delayed.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request

from xai_causal.serve.errors import build_busy_error

# Returns the result, or the error, of each item in order.
type BatchFunction[Item, Result] = Callable[[list[Item]], Sequence[Result | Exception]]

# A time slice is long enough to amortize a model call, and short enough for others to wait for.
TIME_SLICE_SECONDS = 0.2
# A model with a high overhead per call gets time slices up to this many times as long.
MAX_TIME_SLICE_MULTIPLIER = 5
MAX_CHUNK_GROWTH_FACTOR = 4
# The size of a batch is limited so that it takes about this long at most.
MAX_BATCH_SECONDS = 1.0


class _QueueEntry(NamedTuple):
    process_batch: BatchFunction[Any, Any]
    item: object
    future: Future[Any]


class RequestQueue:
    def __init__(self, queue_timeout: float) -> None:
        self._queue_timeout = queue_timeout
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="xai-causal")
        self._entries: dict[Future[Any], _QueueEntry] = {}  # in order of arrival
        self._entries_lock = threading.Lock()
        self._batch_size_limits: dict[BatchFunction[Any, Any], int] = {}
        self._task_start_time: float | None = None  # None while no task is running

    @property
    def is_stalled(self) -> bool:
        """Whether the current task has run for longer than the queue timeout."""
        start_time = self._task_start_time
        return start_time is not None and time.monotonic() - start_time > self._queue_timeout

    async def run_task[T](self, task: Callable[[], T], request: Request) -> T:
        """Return `task()`, unless the client disconnects or the task times out in the queue."""
        return await self.run_in_batch(_call_tasks, task, request)

    async def run_in_batch[Item, Result](
        self, process_batch: BatchFunction[Item, Result], item: Item, request: Request
    ) -> Result:
        """Like `run_task`, but in one call with the waiting items of the same `process_batch`."""
        thread_future: Future[Result] = Future()
        with self._entries_lock:
            self._entries[thread_future] = _QueueEntry(process_batch, item, thread_future)
        # Requests that the event loop has already received are queued before this callback runs.
        asyncio.get_running_loop().call_soon(self._executor.submit, self._run_next_batch)

        result_future = asyncio.wrap_future(thread_future)
        disconnect_future = asyncio.ensure_future(_wait_for_disconnect(request))
        futures: list[asyncio.Future[Any]] = [result_future, disconnect_future]
        try:
            await asyncio.wait(futures, timeout=self._queue_timeout, return_when="FIRST_COMPLETED")
        finally:
            with self._entries_lock:
                was_still_queued = self._entries.pop(thread_future, None) is not None
            is_disconnected = not disconnect_future.cancel()  # False for a future that is done
        if is_disconnected:
            result_future.cancel()
            raise ClientDisconnect
        if was_still_queued:
            raise build_busy_error()
        return await result_future

    async def run_in_chunks[T](
        self, process_chunk: Callable[[slice], list[T]], row_count: int, request: Request
    ) -> list[T]:
        """Process rows in chunks of about one time slice, each queued behind other requests."""
        results: list[T] = []
        chunk_size = 1
        target_seconds = None
        while len(results) < row_count:
            task = partial(process_chunk, slice(len(results), len(results) + chunk_size))
            chunk_results, elapsed_seconds = await self.run_task(partial(_time_call, task), request)
            results += chunk_results
            if target_seconds is None:  # the first chunk has one row, and measures the overhead
                overhead_seconds = min(elapsed_seconds, TIME_SLICE_SECONDS)
                target_seconds = max(
                    TIME_SLICE_SECONDS, MAX_TIME_SLICE_MULTIPLIER * overhead_seconds
                )
            growth_factor = min(MAX_CHUNK_GROWTH_FACTOR, target_seconds / elapsed_seconds)
            chunk_size = max(1, int(chunk_size * growth_factor))
        return results

    def _run_next_batch(self) -> None:
        entries = self._take_next_batch()
        if not entries:  # an earlier batch included the entry, or its request has ended
            return
        process_batch = entries[0].process_batch
        start_time = time.perf_counter()
        self._task_start_time = time.monotonic()
        outcomes: Sequence[object]
        try:
            outcomes = process_batch([entry.item for entry in entries])
        except BaseException as error:
            outcomes = [error] * len(entries)
        self._task_start_time = None

        if process_batch is not _call_tasks:  # tasks share no work, so they run one at a time
            seconds_per_item = (time.perf_counter() - start_time) / len(entries)
            size_limit = max(1, int(MAX_BATCH_SECONDS / seconds_per_item))
            self._batch_size_limits[process_batch] = size_limit
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                entry.future.set_exception(outcome)
            else:
                entry.future.set_result(outcome)

    def _take_next_batch(self) -> list[_QueueEntry]:
        """Remove and return the oldest entry, and later ones that have its batch function."""
        with self._entries_lock:
            if not self._entries:
                return []
            waiting_entries = list(self._entries.values())
            process_batch = waiting_entries[0].process_batch
            entries = [entry for entry in waiting_entries if entry.process_batch is process_batch]
            del entries[self._batch_size_limits.get(process_batch, 1) :]
            for entry in entries:
                del self._entries[entry.future]
                entry.future.set_running_or_notify_cancel()
        return entries


def _call_tasks[T](tasks: list[Callable[[], T]]) -> list[T]:
    return [task() for task in tasks]


def _time_call[T](task: Callable[[], T]) -> tuple[T, float]:
    start_time = time.perf_counter()
    result = task()
    return result, time.perf_counter() - start_time


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
