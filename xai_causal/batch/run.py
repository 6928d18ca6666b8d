"""Run a batch: scan the input, explain it in chunks, and write the results in order."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import pyarrow as pa

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.progress import create_progress_bar
from xai_causal._utils.types import Scalar
from xai_causal.batch.cluster import run_on_cluster
from xai_causal.batch.formats import infer_output_format, open_writer
from xai_causal.batch.job import Chunk, build_batch_job, get_chunk_size
from xai_causal.batch.processes import run_locally
from xai_causal.batch.row_errors import Failure
from xai_causal.data.conversion import to_json_scalar
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.explain.explainer import Explainer
from xai_causal.files.options import ReadOptions
from xai_causal.files.read import read_chunks
from xai_causal.rendering.layouts import Style
from xai_causal.rendering.notice_summary import NoticeSummary

if TYPE_CHECKING:
    from distributed import Client

# Each call reads the input from its start. The keyword `quiet` suppresses the reader's warnings.
type ChunkReader = Callable[..., Iterable[pd.DataFrame]]

# Integers of more than 15 digits lose precision in JavaScript and Excel.
_INTEGER_ID_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Summary:
    """The number of rows in a batch, the number of those that failed, and its letters' notices."""

    rows: int
    failed: int
    notices: NoticeSummary = field(default_factory=NoticeSummary, compare=False, repr=False)


class _InputScan(NamedTuple):
    row_count: int
    id_column: str | None  # None if the input has no id column
    has_integer_ids: bool


def explain_file(
    explainer: Explainer,
    source: str | Path,
    output: str | Path,
    *,
    id: str | None = None,
    read_options: ReadOptions | None = None,
    versus: Scalar = None,
    recourse: bool | Mapping[str, object] = False,
    style: Style = "standard",
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    progress: bool = False,
    on_failure: Callable[[Failure], object] | None = None,
) -> Summary:
    """Explain each row of `source` into a .jsonl, .parquet or .csv file; see docs/batches.md.

    Args:
        explainer: A fitted explainer.
        source: A data file of any length.
        output: The file to write. It is written atomically, and only its owner can read it.
        id: The column that identifies the rows. Defaults to the explainer's id column.
        read_options: Options that override the inferred format of `source`.
        versus: For a multiclass model, the class to contrast with.
        recourse: True, or keyword arguments of `Explainer.recourse`, to add counterfactuals.
        style: The style of each row's text: "brief", "standard", "full" or "letter".
        jobs: The number of processes. By default it is chosen from the workload.
        scheduler: A Dask scheduler's address, or a Client, to use instead of local processes.
        progress: Whether to show a progress bar on standard error.
        on_failure: A callback for each row that cannot be explained.
    """
    if Path(source).exists() and Path(output).exists() and Path(output).samefile(source):
        raise XaiCausalError(f"The output {output} would replace the data file.")
    id_column = id or explainer.components.naming.column
    return run_batch(
        explainer,
        partial(read_chunks, source, explainer.schema_, id_column, read_options),
        output,
        id_column=id_column,
        options={"versus": versus, "recourse": recourse, "style": style},
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
        on_failure=on_failure,
    )


def run_batch(
    explainer: Explainer,
    read_frames: ChunkReader,
    output: str | Path | IO[bytes],
    *,
    id_column: str | None,
    options: Mapping[str, Any],
    jobs: int | None,
    scheduler: str | Client | None,
    progress: bool,
    on_failure: Callable[[Failure], object] | None,
) -> Summary:
    """Explain every row into `output`, which receives JSON Lines if it is a stream.

    `options` holds the keyword arguments of `build_batch_job`.
    """
    check_worker_options(jobs, scheduler)
    output_format = infer_output_format(output) if isinstance(output, str | Path) else "jsonl"
    scan = _scan_input(explainer, read_frames, id_column)
    id_type = pa.int64() if scan.has_integer_ids else pa.string()
    job = build_batch_job(explainer, output_format, id_type, **options)
    chunks = _iter_chunks(read_frames(quiet=True), explainer, scan)
    if scheduler is None:
        results = run_locally(job, chunks, scan.row_count, jobs)
    else:
        results = run_on_cluster(job, chunks, scheduler)

    row_count = 0
    failure_count = 0
    notices = NoticeSummary()
    with ExitStack() as stack:
        if isinstance(output, str | Path):
            temporary_path = stack.enter_context(write_atomically(output, private=True))
            output = stack.enter_context(temporary_path.open("wb"))
        write_chunk = stack.enter_context(open_writer(output, output_format, job.schema))
        progress_bar = stack.enter_context(
            create_progress_bar("Explaining", scan.row_count, show=progress)
        )
        for result in stack.enter_context(closing(results)):
            write_chunk(result.encoded_output)
            progress_bar.update(result.row_count)
            row_count += result.row_count
            failure_count += len(result.failures)
            for row_id, row_notices in result.notices:
                notices.add_letter(row_id, row_notices)
            if on_failure:
                for failure in result.failures:
                    on_failure(failure)
    return Summary(rows=row_count, failed=failure_count, notices=notices)


def check_worker_options(jobs: int | None, scheduler: str | Client | None) -> None:
    if jobs is not None and scheduler is not None:
        raise XaiCausalError("Pass either jobs or scheduler, not both.")
    if jobs is not None and jobs < 1:
        raise XaiCausalError(f"jobs must be at least 1, got {jobs}.")


def read_input_chunks(
    explainer: Explainer, read_frames: ChunkReader, id_column: str | None
) -> Iterator[Chunk]:
    """Return the input rows with the ids that `run_batch` gives them."""
    scan = _scan_input(explainer, read_frames, id_column)
    return _iter_chunks(read_frames(quiet=True), explainer, scan)


def _scan_input(
    explainer: Explainer, read_frames: ChunkReader, id_column: str | None
) -> _InputScan:
    """Read the input once, so that a malformed line raises before the much slower explaining."""
    components = explainer.components
    row_count = 0
    has_integer_ids = True
    for frame in read_frames(quiet=False):
        if id_column == components.naming.optional_column and id_column not in frame:
            id_column = None
        if id_column:
            check_choices("id column", [id_column], list(frame.columns))
        components.predictor.conform_rows(frame.head(0))  # raises if a column is absent
        row_count += len(frame)
        if id_column and has_integer_ids:
            id_texts = filter(None, map(_format_id, frame[id_column]))
            has_integer_ids = all(map(_INTEGER_ID_PATTERN.fullmatch, id_texts))
    return _InputScan(row_count, id_column, has_integer_ids)


def _iter_chunks(
    frames: Iterable[pd.DataFrame], explainer: Explainer, scan: _InputScan
) -> Iterator[Chunk]:
    chunk_size = get_chunk_size(explainer)
    model_columns = list(explainer.schema_)  # other columns are never sent to a worker
    first_row_number = 1
    for frame in frames:
        for start in range(0, len(frame), chunk_size):
            rows = frame.iloc[start : start + chunk_size]
            ids = _build_id_index(rows, scan, first_row_number)
            identifiers = explainer.components.naming.resolve_identifiers(rows, ids)
            yield Chunk(rows[model_columns], identifiers)
            first_row_number += len(rows)


def _build_id_index(rows: pd.DataFrame, scan: _InputScan, first_row_number: int) -> pd.Index:
    """Return the rows' ids, or their row numbers if the input has no id column."""
    ids: list[Scalar]
    if scan.id_column:
        id_texts = map(_format_id, rows[scan.id_column])
        ids = [int(text) if scan.has_integer_ids and text else text for text in id_texts]
    else:
        ids = list(range(first_row_number, first_row_number + len(rows)))
    return pd.Index(ids, dtype=object, name=scan.id_column)


def _format_id(value: object) -> str | None:
    """Return an id as the file spells it, or None if it is missing."""
    scalar = to_json_scalar(value)
    if isinstance(scalar, float) and scalar.is_integer():
        return str(int(scalar))  # pandas reads an integer column with missing values as float
    return None if scalar in (None, "") else str(scalar)
