"""Limits on the size of input. docs/limits.md lists these and the other limits."""

from xai_causal.errors import XaiCausalError

MIN_ROWS = 20
MAX_ROWS = 20_000_000
MAX_COLUMNS = 500
MAX_CLASSES = 100
# The next two limits apply to a file that is loaded into memory. Bytes are counted uncompressed.
MAX_CELLS = 200_000_000
MAX_BYTES = 2 << 30
# Parsing a workbook or a JSON array takes about ten times its size in memory.
MAX_DOCUMENT_BYTES = 512 << 20
# Models that compute in float32 overflow not far above this value.
MAX_ABSOLUTE_VALUE = 1e30
# A level or statistic that fewer rows support could identify a person, so it is not shown.
MIN_DISCLOSURE_COUNT = 5


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise if a table is too small or too large to fit on."""
    if row_count < MIN_ROWS:
        raise XaiCausalError(
            f"Too few rows: {row_count} are usable, and the minimum is {MIN_ROWS}."
        )
    if row_count > MAX_ROWS:
        raise XaiCausalError(
            f"Too many rows: {row_count:,}. Fit on a sample of at most {MAX_ROWS:,}."
        )
    check_column_count(column_count)


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise XaiCausalError(f"Too many columns: {column_count:,}. The limit is {MAX_COLUMNS}.")


def check_cell_count(row_count: int, column_count: int) -> None:
    """Raise if a file is too large to load into memory."""
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise XaiCausalError(
            f"Too many rows. A file to fit on may have {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, "
            f"got at least {row_count:,} rows of {column_count:,} columns. "
            "Fit on a sample, and explain the whole file as a batch."
        )


def check_byte_count(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise XaiCausalError(
            f"The file is too large: the limit for its format is {max_bytes >> 20:,} MiB, "
            "uncompressed. Use a sample, or save it as Parquet."
        )
