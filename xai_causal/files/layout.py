"""Detection of a table's header, and of rows without data, such as titles, notes and totals."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from xai_causal._utils.limits import check_column_count
from xai_causal.data.matching import match_names, normalize_name_loosely, strip_quotes
from xai_causal.data.schema import INDEX_PLACEHOLDER
from xai_causal.files.numbers import parse_numbers

HEADER_SEARCH_ROWS = 100  # the header must be among this many leading rows
STRING_DTYPE = "string[pyarrow]"  # missing values are pd.NA, unlike in the dtype `str`
# A blank, a horizontal rule, a code fence or a DOS EOF byte. With \s, pandas would match slowly.
_FILLER_PATTERN = r"[ \t]*(?:[-=]*|```[a-z]*|\x1a)[ \t]*"
_TOTAL_PATTERN = re.compile(r"(?i)\s*(grand )?(totals?|sum):?\s*")
_NUMBER_PATTERN = re.compile(r"[+-]?\d*[.,]?\d+")


def find_header(rows: Sequence[Sequence[str]], expected_names: Sequence[str]) -> tuple[int, int]:
    """Return the header's index in `rows`, and how many of `expected_names` it contains.

    The header is the first row with a typical number of non-empty fields, unless another row
    contains more expected names.
    """
    field_counts = [sum(1 for field in row if field.strip()) for row in rows]
    typical_count = np.quantile(
        [count for count in field_counts if count] or [1], 0.75, method="lower"
    )
    value_counts = Counter(field for row in rows for field in row)
    expected_keys = set(map(normalize_name_loosely, expected_names))

    def is_complete(index: int) -> bool:
        count = field_counts[index]
        if count and not rows[index][0].strip():  # a saved index column has no name
            count += 1
        return bool(count >= 0.8 * typical_count)

    default_index = next(filter(is_complete, range(len(rows))), 0)

    def count_matches(index: int) -> int:
        return len(expected_keys.intersection(map(normalize_name_loosely, rows[index])))

    def is_candidate(index: int) -> bool:
        if 2 * field_counts[index] <= typical_count:
            return False
        # A mistyped target may equal a data value, so a later row must not look like data.
        fields = [field for field in rows[index] if field.strip()]
        return index <= default_index or not any(
            value_counts[field] > 1 or _NUMBER_PATTERN.fullmatch(field.strip()) for field in fields
        )

    header_index = max([default_index, *filter(is_candidate, range(len(rows)))], key=count_matches)
    return header_index, count_matches(header_index)


def has_row_names(
    header: Sequence[str], rows: Sequence[Sequence[str]], body: str, separator: str
) -> bool:
    """Return whether each row starts with a name that has no header field, as in R's `write.table`.

    `body` is the unparsed text of `rows`. An unquoted separator also adds a field, so the names
    must be quoted, or be integers in a file that cannot have split at a decimal comma.
    """
    if len(header) < 2 or not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    return body.startswith('"') or (separator != "," and all(map(str.isdecimal, names)))


def is_row_counter(name: str, values: pd.Series) -> bool:
    """Return whether a column is a saved default index: unnamed, and counting from 0 or 1."""
    if not INDEX_PLACEHOLDER.fullmatch(name) or values.dtype.kind not in "iu":
        return False
    return values.iloc[0] in (0, 1) and bool((np.diff(values) == 1).all())


def parse_column_names(header: Sequence[str], expected_names: Sequence[str]) -> list[str]:
    """Return the column names, spelled as in `expected_names` where they match."""
    if not header:
        return []
    check_column_count(sum(map(bool, header)))
    names = [
        name if name in expected_names else unicodedata.normalize("NFC", strip_quotes(name))
        for name in header
    ]
    # A round trip through pandas gives empty and duplicate names those of `read_csv`.
    line = pd.DataFrame([names]).to_csv(header=False, index=False, quoting=csv.QUOTE_ALL)
    unique_names = list(pd.read_csv(io.StringIO(line), nrows=0))
    return match_names(unique_names, expected_names)


def is_truncated(last_line: str, first_rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Return whether `last_line` is an incomplete data row, although `first_rows` are complete."""
    fields = next(csv.reader([last_line], delimiter=separator))
    column_count = len(first_rows[0])
    is_ragged = any(len(row) < column_count for row in first_rows[1:-1])
    ends_multiline_field = last_line.count('"') % 2 == 1
    is_footer = (
        re.fullmatch(_FILLER_PATTERN, "".join(fields))
        or _is_footnote_row(fields, column_count)
        or _is_total_row(fields)
    )
    return len(fields) < column_count and not (is_ragged or ends_multiline_field or is_footer)


def iter_data_blocks(
    read_blocks: Callable[[], Iterable[pd.DataFrame]], warn: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """Yield the blocks of `read_blocks` without filler rows, footnotes or a row of totals."""
    buffer = None  # the last rows are buffered, since they may be footnotes or totals
    for block in filter(len, map(_drop_filler_rows, read_blocks())):
        if buffer is None and block.index[0] > 2:
            warn(f"Skipped the title, notes or gaps above the data in row {block.index[0]}.")
        buffer = pd.concat([buffer, block])
        if len(buffer) > HEADER_SEARCH_ROWS:
            yield buffer.iloc[:-HEADER_SEARCH_ROWS]
            buffer = buffer.iloc[-HEADER_SEARCH_ROWS:]
    while buffer is not None and len(buffer):
        row_number = buffer.index[-1]
        fields = _to_strings(buffer.iloc[-1]).tolist()
        if _is_footnote_row(fields, len(fields)):
            warn(f"Skipped row {row_number}, which seems to be a note.")
        elif _is_total_row(fields) and _matches_column_sums(buffer.iloc[-1], read_blocks):
            warn(f"Skipped row {row_number}, which holds the totals.")
        else:
            yield buffer
            return
        buffer = buffer.iloc[:-1]


def is_empty_unnamed_column(values: pd.Series) -> bool:
    """Return whether a column has no name and no values, as after a trailing separator."""
    return str(values.name).startswith("Unnamed: ") and _to_strings(values).str.strip().eq("").all()


def _drop_filler_rows(block: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, comment lines, and the repeated headers of concatenated files."""
    has_several_columns = block.shape[1] > 1
    has_named_column = not all(name.startswith("Unnamed: ") for name in block)
    # Each column narrows the candidates, so most columns are never scanned.
    filler_rows = block
    header_rows = block if has_several_columns and has_named_column else block[:0]
    for column_index, name in enumerate(block):
        if len(filler_rows):
            comment_pattern = "|# .*" if column_index == 0 and has_several_columns else ""
            pattern = f"(?:{_FILLER_PATTERN}{comment_pattern})"
            filler_rows = filler_rows[_to_strings(filler_rows[name]).str.fullmatch(pattern)]
        if len(header_rows) and not name.startswith("Unnamed: "):
            header_rows = header_rows[_to_strings(header_rows[name]).str.lower() == name.lower()]
    return block.drop(filler_rows.index.union(header_rows.index))


def _is_footnote_row(fields: Sequence[str], column_count: int) -> bool:
    """Return whether a row has only a phrase in its first field, such as "Source: a survey"."""
    first_field, *other_fields = [field.strip() for field in fields] or [""]
    phrase_marker = ": " if column_count == 2 else " "
    return column_count > 1 and not any(other_fields) and phrase_marker in first_field


def _is_total_row(fields: Sequence[str]) -> bool:
    return bool(_TOTAL_PATTERN.fullmatch(next((field for field in fields if field.strip()), "")))


def _matches_column_sums(
    last_row: pd.Series, read_blocks: Callable[[], Iterable[pd.DataFrame]]
) -> bool:
    """Return whether most nonzero numbers in `last_row` are the sums of the preceding rows."""
    for mark in ".,":
        totals = parse_numbers(_to_strings(last_row), mark).dropna()
        sums = 0 * totals
        for block in read_blocks():
            preceding_rows = block[block.index < last_row.name]
            sums += [
                parse_numbers(_to_strings(preceding_rows[name]), mark).sum()
                for name in totals.index
            ]
        match_count = np.isclose(sums, totals, rtol=1e-3)[totals != 0].sum()
        if 2 * match_count > totals.ne(0).sum():
            return True
    return False


def _to_strings(values: pd.Series) -> pd.Series:
    return values.astype(STRING_DTYPE).fillna("")
