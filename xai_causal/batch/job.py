"""Explain and encode one chunk of rows, identically in this process and on any worker."""

import pickle
import site
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa

from xai_causal._utils.types import Scalar
from xai_causal.batch.formats import (
    EncodedChunk,
    RowResult,
    build_table_schema,
    encode_json_lines,
    encode_table,
)
from xai_causal.batch.row_errors import Failure, bisect_failures, iter_row_errors
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.rendering.layouts import Style, get_default_recourse
from xai_causal.rendering.notices import Notice

MAX_CHUNK_ROWS = 256
MAX_CHUNK_ELEMENTS = 10_000

_MODEL_LOCK = threading.Lock()  # Dask workers are multithreaded, and a model may not be thread-safe


class Chunk(NamedTuple):
    rows: pd.DataFrame
    row_identifiers: list[RowIdentifier]


class ChunkResult(NamedTuple):
    encoded_output: EncodedChunk
    row_count: int
    failures: list[Failure]
    notices: list[tuple[object, tuple[Notice, ...]]]  # (id, notices) of each letter


@dataclass(frozen=True)
class BatchJob:
    explainer: Explainer
    explain_options: Mapping[str, Any]  # keyword arguments of `Explainer.explain_many`
    output_format: str
    style: Style
    schema: pa.Schema

    def run_chunk(self, chunk: Chunk) -> ChunkResult:
        results = self._explain_rows(chunk.rows, chunk.row_identifiers)
        if self.output_format == "jsonl":
            encoded_output = encode_json_lines(results, self.style)
        else:
            encoded_output = encode_table(results, self.schema, self.style)
        failures = [result for result in results if isinstance(result, Failure)]
        notices = [
            (result.id, result.notices)
            for result in results
            if self.style == "letter" and isinstance(result, Explanation)
        ]
        return ChunkResult(encoded_output, len(results), failures, notices)

    def _explain_rows(
        self, rows: pd.DataFrame, identifiers: list[RowIdentifier]
    ) -> list[RowResult]:
        def explain_subset(indices: np.ndarray) -> Sequence[Explanation]:
            ids = [identifiers[index] for index in indices]
            return self.explainer.explain_many(rows.iloc[indices], ids=ids, **self.explain_options)

        results_by_index: dict[int, RowResult] = {
            index: Failure.from_error(error, identifiers[index].id)
            for index, error in iter_row_errors(self.explainer.components.predictor, rows)
        }
        valid_indices = np.setdiff1d(np.arange(len(identifiers)), list(results_by_index))
        for indices, outcome in bisect_failures(explain_subset, valid_indices):
            if isinstance(outcome, Exception):
                (index,) = indices.tolist()
                results_by_index[index] = Failure.from_error(outcome, identifiers[index].id)
            else:
                results_by_index.update(zip(indices.tolist(), outcome, strict=True))
        return [results_by_index[index] for index in range(len(identifiers))]


def build_batch_job(
    explainer: Explainer,
    output_format: str,
    id_type: pa.DataType,
    *,
    versus: Scalar,
    recourse: bool | Mapping[str, object],
    style: Style,
) -> BatchJob:
    """Return a job. One training row is explained first, so that an invalid option raises here."""
    components = explainer.components
    explain_options: dict[str, Any] = {
        "versus": versus,
        "recourse": recourse or get_default_recourse(components.settings, style),
    }
    (example,) = explainer.explain_many(components.sample.data.head(1), **explain_options)
    schema = build_table_schema(example, id_type, style)
    return BatchJob(explainer, explain_options, output_format, style, schema)


def get_chunk_size(explainer: Explainer) -> int:
    return min(MAX_CHUNK_ROWS, MAX_CHUNK_ELEMENTS // len(explainer.schema_))


def serialize_job(job: BatchJob) -> bytes:
    """Pickle `job` with the user's modules by value, since a worker may not find them."""
    with suppress(Exception), ExitStack() as stack:
        registered_names = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered_names and _is_user_module(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(job)
    # A user module holds an unpicklable object, such as a lock, so workers must import it.
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise XaiCausalError(
            f"The model cannot be sent to other processes ({error}). Use one process, "
            "or make the model a function in a module that the workers can import."
        ) from error


def run_serialized_job(serialized_job: bytes, chunk: Chunk) -> ChunkResult:
    with _MODEL_LOCK:
        return _deserialize_job(serialized_job).run_chunk(chunk)


@lru_cache(maxsize=2)
def _deserialize_job(serialized_job: bytes) -> BatchJob:
    try:
        return pickle.loads(serialized_job)
    except Exception as error:
        raise XaiCausalError(
            f"A worker cannot load the model ({type(error).__name__}: {error}). "
            "It needs the same packages, in the same versions."
        ) from None


def _is_user_module(name: str, module: object) -> bool:
    """Return whether `module` is Python source outside this and all other installed packages."""
    if type(module) is not ModuleType or name != module.__name__:
        return False
    if name.partition(".")[0] == "xai_causal":
        return False
    path = vars(module).get("__file__") or ""
    return path.endswith(".py") and not path.startswith(_get_install_directories())


@cache
def _get_install_directories() -> tuple[str, ...]:
    standard_library_directory = pickle.__file__.removesuffix("pickle.py")
    return standard_library_directory, *site.getsitepackages(), site.getusersitepackages()
