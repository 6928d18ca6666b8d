"""Parquet and Feather files as blocks of rows."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from xai_causal._utils.limits import check_cell_count


def read_arrow_blocks(
    path: Path, *, is_parquet: bool, block_rows: int, is_streamed: bool, warn: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """Yield blocks indexed by row number from 1. A named pandas index becomes a column."""
    if is_parquet:
        from pyarrow.parquet import ParquetFile

        with ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            row_count = file.metadata.num_rows
            if not is_streamed:
                check_cell_count(row_count, file.metadata.num_columns)
            range_indexes = _get_range_indexes(file.schema_arrow, row_count, warn)
            yield from _convert_batches(file.iter_batches(block_rows), range_indexes)
        return

    from pyarrow.dataset import dataset

    feather = dataset(path, format="feather")
    row_count = feather.count_rows()
    if not is_streamed:
        check_cell_count(row_count, len(feather.schema))
    range_indexes = _get_range_indexes(feather.schema, row_count, warn)
    yield from _convert_batches(feather.to_batches(batch_size=block_rows), range_indexes)


def _get_range_indexes(
    schema: pa.Schema, row_count: int, warn: Callable[[str], None]
) -> dict[str, range]:
    """Return each named RangeIndex, which pandas stores in the metadata only.

    Other tools copy the metadata unchanged when they filter rows, so its length is checked.
    """
    range_indexes = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if not isinstance(index, dict) or not index["name"] or index["name"] in schema.names:
            continue
        values = range(index["start"], index["stop"], index["step"])
        if len(values) == row_count:
            range_indexes[index["name"]] = values
        else:
            warn(
                f"Ignored the stale index {index['name']!r}: its metadata describes "
                f"{len(values):,} rows, but the file has {row_count:,}."
            )
    return range_indexes


def _convert_batches(
    batches: Iterable[pa.RecordBatch], range_indexes: dict[str, range]
) -> Iterator[pd.DataFrame]:
    start = 0
    for batch in batches:
        stop = start + batch.num_rows
        frame = batch.to_pandas(date_as_object=False, integer_object_nulls=True)
        if not isinstance(frame.index, pd.RangeIndex):
            levels = [name for name in frame.index.names if name is not None and name not in frame]
            frame = frame.reset_index(levels)
        frame.index = pd.RangeIndex(start + 1, stop + 1)
        for field in batch.schema:
            if pa.types.is_nested(field.type) and field.name in frame:
                frame[field.name] = list(map(_serialize_cell, batch[field.name].to_pylist()))
        for name, values in range_indexes.items():
            frame.insert(0, name, values[start:stop])
        yield frame
        start = stop


def _serialize_cell(value: object) -> str | None:
    """Return a list, struct or map as JSON text, as nested values of JSON Lines are read."""
    return None if value is None else json.dumps(value, default=str)
