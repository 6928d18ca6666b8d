"""Reading of a data file, at once or in chunks."""

import csv
import logging
import lzma
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from compression.zstd import ZstdError
from contextlib import contextmanager
from functools import cache
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from xai_causal.data.schema import COLUMN_KINDS, Column, Schema
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.files.column_parser import ColumnParser, build_column_parser
from xai_causal.files.layout import is_empty_unnamed_column, is_row_counter, iter_data_blocks
from xai_causal.files.options import ReadOptions
from xai_causal.files.sources import FileSource

logger = logging.getLogger("xai_causal.files")

_CORRUPT_FILE_ERRORS = (
    EOFError,
    BadZipFile,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    csv.Error,
    pa.ArrowException,
)


def read_table(
    path: str | PathLike[str],
    *,
    expect: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    levels: Mapping[str, Collection[Any]] | None = None,
    options: ReadOptions | None = None,
    keep_dates: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, Parquet, Feather or JSON Lines file.

    Skipped rows, merged spellings and assumptions are logged as warnings to `xai_causal.files`.

    Args:
        path: The file. Text may be compressed with gzip, bzip2, xz or Zstandard.
        expect: Columns that the header should have. Matching names get this spelling.
        kinds: For some columns, a kind that overrides the inferred one.
        levels: For some columns, values to leave unchanged, such as `trained_levels(model)`.
        options: The separator, decimal mark, encoding, order of dates or sheet.
        keep_dates: Whether dates stay as they are written, and are not rewritten as ISO 8601.
    """
    kinds = kinds or {}
    levels = levels or {}
    check_choices("column kind", kinds.values(), COLUMN_KINDS)
    expected_names = [*expect, *kinds, *levels]
    with _open_table(path, expected_names, options, is_streamed=False) as (parser, blocks):
        raw_table = pd.concat(blocks)
        columns = {}
        for name in list(raw_table):
            raw_values = raw_table.pop(name)  # lets the text be freed once it is parsed
            if is_empty_unnamed_column(raw_values) and name not in expect:
                continue
            values = parser.infer_and_parse_column(
                raw_values, kinds.get(name), levels.get(name, ()), keep_dates=keep_dates
            )
            if name not in (*expect, *kinds) and is_row_counter(name, values):
                parser.source.warn(f"Skipped the column {name!r}, which only numbers the rows.")
            else:
                columns[name] = values
        return pd.DataFrame(columns, copy=False).reset_index(drop=True)


def read_chunks(
    path: str | PathLike[str],
    schema: Schema,
    id_column: str | None = None,
    options: ReadOptions | None = None,
    *,
    quiet: bool = False,
    enforce_size_limits: bool = False,
) -> Iterator[pd.DataFrame]:
    """Read the columns that a fitted explainer needs, a block at a time, in bounded memory.

    A caller that keeps all chunks in memory should set `enforce_size_limits`.
    """
    expected_columns = {id_column: Column(id_column, "id")} if id_column else {}
    expected_columns.update(schema)
    with _open_table(
        path, list(expected_columns), options, is_streamed=not enforce_size_limits, quiet=quiet
    ) as (parser, blocks):
        for block in blocks:
            columns = {
                name: parser.parse_fitted_column(values, expected_columns[name])
                if name in expected_columns
                else values
                for name, values in block.items()
            }
            yield pd.DataFrame(columns, copy=False)


@contextmanager
def _open_table(
    path: str | PathLike[str],
    expected_names: list[str],
    options: ReadOptions | None,
    *,
    is_streamed: bool,
    quiet: bool = False,
) -> Iterator[tuple[ColumnParser, Iterator[pd.DataFrame]]]:
    """Yield the parser and the blocks of raw cells of a file."""

    @cache  # logs each message once
    def warn(message: str) -> None:
        logger.log(logging.DEBUG if quiet else logging.WARNING, "%s: %s", path, message)

    source = FileSource(Path(path), expected_names, options or ReadOptions(), warn, is_streamed)
    with _translate_read_errors(path):
        blocks = source.read_blocks()  # also sets `source.is_typed`
        if source.is_typed:
            blocks = filter(len, blocks)
        else:
            blocks = iter_data_blocks(source.read_blocks, warn)
        first_block = next(blocks, None)
        if first_block is None:
            raise XaiCausalError("The file has no rows of data.")
        yield build_column_parser(source, first_block), chain([first_block], blocks)


@contextmanager
def _translate_read_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Convert the exceptions of the parsing libraries to an `XaiCausalError` that names `path`."""
    try:
        yield
    except XaiCausalError as error:
        raise XaiCausalError(f"{path}: {error}") from None
    except UnicodeError as error:
        raise XaiCausalError(
            f"{path}: The text cannot be decoded ({error}). "
            "Save it as UTF-8, or set its encoding under [file] in the config."
        ) from None
    except MemoryError:
        raise XaiCausalError(f"{path}: There is not enough memory to read the file.") from None
    except OSError as error:
        raise XaiCausalError(f"Cannot read {path}: {error.strerror or error}.") from None
    except pd.errors.ParserError as error:
        cause = re.sub(r"^.*C error: ", "", str(error).strip())
        cause = cause.replace("EOF inside string starting at", "A quote is not closed, in")
        raise XaiCausalError(f"{path}: {cause} below the header.") from None
    except CalamineError as error:
        raise XaiCausalError(f"{path}: The file is not a readable workbook ({error}).") from None
    except _CORRUPT_FILE_ERRORS as error:
        raise XaiCausalError(f"{path}: The file is damaged ({error}).") from None
