"""Run a batch on Dask: a file's chunks through a scheduler, or a DataFrame's partitions."""

import uuid
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from xai_causal._utils.types import Scalar
from xai_causal.batch.job import (
    BatchJob,
    Chunk,
    ChunkResult,
    build_batch_job,
    get_chunk_size,
    run_serialized_job,
    serialize_job,
)
from xai_causal.batch.processes import iter_ordered_results
from xai_causal.data.conversion import to_dataframe
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.rendering.layouts import Style

if TYPE_CHECKING:
    import dask.dataframe as dd
    from distributed import Client, Future

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 300
# The interval between checks that a worker remains. It must exceed a result's transfer time.
RESULT_TIMEOUT_SECONDS = 60
PENDING_CHUNKS_PER_WORKER = 3
_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def explain_dask(
    explainer: Explainer,
    frame: dd.DataFrame,
    *,
    versus: Scalar = None,
    recourse: bool | Mapping[str, object] = False,
    style: Style = "standard",
) -> dd.DataFrame:
    """Return a lazy Dask DataFrame with the index of `frame` and the columns of a Parquet batch.

    Args:
        explainer: A fitted explainer.
        frame: A Dask DataFrame of the rows to explain.
        versus: For a multiclass model, the class to contrast with. Defaults to the runner-up.
        recourse: True, or keyword arguments of `Explainer.recourse`, to add counterfactuals.
        style: The style of each row's text: "brief", "standard", "full" or "letter".
    """
    dask = require_dask("dask")
    dask_dataframe = require_dask("dask.dataframe")
    if not isinstance(frame, dask_dataframe.DataFrame):
        raise XaiCausalError(f"frame must be a Dask DataFrame, got {type(frame).__name__}.")
    components = explainer.components
    empty_frame = dask_dataframe.utils.make_meta(frame)
    components.predictor.conform_rows(to_dataframe(empty_frame))  # raises if a column is absent
    ids = empty_frame.get(components.naming.column)
    id_type = pa.int64() if ids is not None and ids.dtype.kind == "i" else pa.string()
    job = build_batch_job(
        explainer, "parquet", id_type, versus=versus, recourse=recourse, style=style
    )
    # As one node of the task graph, the job is fetched once per worker and can be recomputed.
    delayed_job = dask.delayed(serialize_job(job), name=_generate_unique_name(), traverse=False)
    return frame.map_partitions(
        _explain_partition,
        delayed_job,
        job.schema,
        components.naming,
        get_chunk_size(explainer),
        meta=_convert_to_pandas(job.schema.empty_table(), empty_frame.index),
    )


def run_on_cluster(
    job: BatchJob, chunks: Iterable[Chunk], scheduler: str | Client
) -> Generator[ChunkResult]:
    """Yield the chunks' results in order. A `Client` passed as `scheduler` stays open."""
    distributed = require_dask("distributed")
    plugin_name = _generate_unique_name()

    class JobPlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
        """Delivers the job to every worker, including workers that join later."""

        def __init__(self, serialized_job: bytes) -> None:
            self.serialized_job = serialized_job

    plugin = JobPlugin(serialize_job(job))
    try:
        with ExitStack() as stack:
            client = scheduler
            if not isinstance(client, distributed.Client):
                client = stack.enter_context(_connect_to_scheduler(distributed, scheduler))
            stack.callback(_unregister_plugin, client, plugin_name)
            client.register_plugin(plugin, name=plugin_name)
            yield from _iter_cluster_results(client, plugin_name, chunks)
    except (OSError, CancelledError, ImportError, distributed.KilledWorker) as error:
        raise XaiCausalError(f"The Dask cluster failed: {type(error).__name__}: {error}") from error


def require_dask(module_name: str) -> ModuleType:
    """Import a Dask module, or raise an error that names the extra to install."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise XaiCausalError(
            "Dask is not installed. It comes with the extra 'dask': pip install 'xai-causal[dask]'"
        ) from error


def _iter_cluster_results(
    client: Client, plugin_name: str, chunks: Iterable[Chunk]
) -> Iterable[ChunkResult]:
    def submit_chunk(chunk: Chunk) -> Future:
        return client.submit(_run_chunk, plugin_name, chunk, key=_generate_unique_name())

    def get_max_pending() -> int:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        return PENDING_CHUNKS_PER_WORKER * len(client.nthreads())

    def wait_for_result(future: Future) -> ChunkResult:
        # Dask keeps a task pending indefinitely if no worker is left to run it.
        while True:
            try:
                return future.result(timeout=RESULT_TIMEOUT_SECONDS)
            except TimeoutError:
                if future.status == "error":  # the task itself raised the TimeoutError
                    raise
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)

    return iter_ordered_results(submit_chunk, chunks, get_max_pending, wait_for_result)


def _connect_to_scheduler(distributed: ModuleType, address: object) -> Client:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise XaiCausalError(f"Cannot reach the Dask scheduler {address!r}: {error}") from error


def _unregister_plugin(client: Client, plugin_name: str) -> None:
    # If the scheduler is unreachable, an exception here would hide the original error.
    with suppress(Exception):
        client.unregister_worker_plugin(plugin_name)


def _generate_unique_name() -> str:
    return f"xai-causal-{uuid.uuid4().hex}"


def _run_chunk(plugin_name: str, chunk: Chunk) -> ChunkResult:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[plugin_name]
    return run_serialized_job(plugin.serialized_job, chunk)


def _explain_partition(
    partition: pd.DataFrame,
    serialized_job: bytes,
    schema: pa.Schema,
    id_resolver: RowIdResolver,
    chunk_size: int,
) -> pd.DataFrame:
    tables = [schema.empty_table()]
    for start in range(0, len(partition), chunk_size):
        rows = to_dataframe(partition.iloc[start : start + chunk_size])
        # The index is not used as the id, because the result keeps it as its own index.
        identifiers = id_resolver.resolve_identifiers(rows.reset_index(drop=True))
        result = run_serialized_job(serialized_job, Chunk(rows, identifiers))
        tables.append(result.encoded_output)
    return _convert_to_pandas(pa.concat_tables(tables), partition.index)


def _convert_to_pandas(table: pa.Table, index: pd.Index) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_NULLABLE_DTYPES.get).set_axis(index)
