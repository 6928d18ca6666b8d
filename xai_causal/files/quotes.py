"""Detection of a stray quote, which makes a CSV parser merge several rows into one field."""

import csv
from collections.abc import Iterable, Iterator

from xai_causal._utils.limits import MAX_BYTES
from xai_causal.errors import XaiCausalError


def check_quotes(
    lines: Iterable[str], separator: str, column_count: int, *, skip_spaces: bool, offset: int
) -> None:
    """Raise if a multiline record is malformed, or if each of its lines is a complete row.

    `offset` is the number of lines in the file before `lines`.
    """
    record_lines: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    reader = csv.reader(
        track_lines(), delimiter=separator, skipinitialspace=skip_spaces, strict=True
    )
    previous_limit = csv.field_size_limit(MAX_BYTES - 1)
    try:
        while True:
            record_lines.clear()
            is_malformed = False
            try:
                next(reader)
            except StopIteration:
                return
            except csv.Error:
                is_malformed = True
            if len(record_lines) > 1 and (
                is_malformed or _are_complete_rows(record_lines, separator, column_count)
            ):
                last_line = offset + reader.line_num
                raise XaiCausalError(
                    f"A quote in line {last_line - len(record_lines) + 1} is not closed until line "
                    f"{last_line}, which would merge the rows between them. Remove it, or escape "
                    'it: the value "a is written """a".'
                )
    finally:
        csv.field_size_limit(previous_limit)


def _are_complete_rows(lines: list[str], separator: str, column_count: int) -> bool:
    """Return whether all lines have `column_count` fields, with numbers in the same columns."""
    rows = [line.strip("\n").split(separator) for line in lines if line.strip()]
    if len(rows) < 2 or column_count < 2 or any(len(row) != column_count for row in rows):
        return False
    first_row_initials = [field.strip()[:1] for field in rows[0]]
    last_row_initials = [field.strip()[:1] for field in rows[-1]]
    matches = [
        first.isdigit() == last.isdigit()
        for first, last in zip(first_row_initials, last_row_initials, strict=True)
        if first and last and first != '"'
    ]
    # Two lines of prose with one separator each are too common to count as rows.
    has_evidence = len(rows) > 2 or column_count > 2 or any(map(str.isdigit, last_row_initials))
    return has_evidence and sum(matches) >= 0.75 * len(matches)
