"""The output formats of a batch. Workers encode their chunks, and one writer concatenates them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import csv, parquet

from xai_causal._utils.spreadsheet import escape_formulas
from xai_causal._utils.types import JsonObject, Scalar
from xai_causal.batch.row_errors import Failure
from xai_causal.errors import XaiCausalError
from xai_causal.explain.result import Explanation
from xai_causal.rendering.layouts import Style
from xai_causal.rendering.serialization import (
    convert_named_tuples,
    convert_reasons_to_record,
    convert_to_record,
)
from xai_causal.settings import get_type_adapter

type RowResult = Explanation | Failure
type EncodedChunk = bytes | pa.Table  # JSON Lines, or a table for CSV and Parquet
type ChunkWriter = Callable[[EncodedChunk], object]

ROW_GROUP_BYTES = 8 << 20
_FORMATS_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".csv": "csv"}


def infer_output_format(path: str | Path) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS_BY_SUFFIX:
        raise XaiCausalError(
            f"The output for all rows must end in .jsonl, .parquet or .csv, got {path}."
        )
    return _FORMATS_BY_SUFFIX[suffix]


def build_table_schema(example: Explanation, id_type: pa.DataType, style: Style) -> pa.Schema:
    """Return the schema that every chunk uses, even a chunk in which all rows fail."""
    decision = example.context.decision
    has_mixed_label_types = len({type(label) for label in decision.class_labels}) > 1
    label_type = pa.string() if has_mixed_label_types else pa.array(decision.class_labels).type
    column_types = {
        name: pa.float64() if isinstance(value, float) else pa.string()
        for name, value in _build_table_record(example, style).items()
    }
    column_types["id"] = id_type
    column_types["prediction"] = pa.float64() if decision.task == "regression" else label_type
    column_types["verdict"] = label_type
    return pa.schema(column_types)


def encode_table(results: Sequence[RowResult], schema: pa.Schema, style: Style) -> pa.Table:
    records = [_build_table_record(result, style) for result in results]

    def collect_column(field: pa.Field) -> list[Scalar]:
        values = [record.get(field.name) for record in records]
        if field.type == pa.string():
            return [None if value is None else str(value) for value in values]
        return values

    return pa.table([collect_column(field) for field in schema], schema=schema)


def encode_json_lines(results: Sequence[RowResult], style: Style) -> bytes:
    dump_json = get_type_adapter(dict).dump_json
    return b"".join(dump_json(_build_json_record(result, style)) + b"\n" for result in results)


@contextmanager
def open_writer(stream: IO[bytes], output_format: str, schema: pa.Schema) -> Iterator[ChunkWriter]:
    """Yield a function that writes a result of `encode_json_lines` or `encode_table`."""
    if output_format == "jsonl":
        yield stream.write
    elif output_format == "csv":
        with csv.CSVWriter(stream, schema) as writer:
            yield lambda table: writer.write_table(escape_formulas(table))
    else:
        with _open_parquet_writer(stream, schema) as write_table:
            yield write_table


@contextmanager
def _open_parquet_writer(stream: IO[bytes], schema: pa.Schema) -> Iterator[ChunkWriter]:
    # Chunks are merged into large row groups, since each group's metadata stays in memory.
    buffered_tables: list[pa.Table] = []
    with parquet.ParquetWriter(stream, schema) as writer:

        def write_table(table: pa.Table) -> None:
            if sum(buffered.nbytes for buffered in buffered_tables) > ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(buffered_tables))
                buffered_tables.clear()
            buffered_tables.append(table)

        yield write_table
        writer.write_table(pa.concat_tables([schema.empty_table(), *buffered_tables]))


def _build_json_record(result: RowResult, style: Style) -> JsonObject:
    if isinstance(result, Failure):
        return {"id": result.id, "error": result.message, "field": result.column}
    return result.to_dict() | {"text": result.to_text(style=style)}


def _build_table_record(result: RowResult, style: Style) -> JsonObject:
    if isinstance(result, Failure):
        return {"id": result.id, "error": result.message}
    record = convert_to_record(result)
    if result.recourse is not None:
        changes = [change.to_dict() for change in result.recourse]
        record["recourse"] = json.dumps(changes, ensure_ascii=False)
    if style == "letter":
        record |= convert_reasons_to_record(result.principal_reasons)
        record["notice"] = result.notice
        notices = convert_named_tuples(result.notices)
        record["notices"] = json.dumps(notices, ensure_ascii=False)
    record |= {"text": result.to_text(style=style), "error": None}
    record["options"] = json.dumps(result.options, ensure_ascii=False)
    return record | result.provenance._asdict()
