"""Readers of each file format. They yield blocks of raw cells, indexed by row number."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet
import pandas as pd
from python_calamine import SheetTypeEnum, SheetVisibleEnum

from xai_causal._utils.limits import (
    MAX_BYTES,
    MAX_DOCUMENT_BYTES,
    check_byte_count,
    check_cell_count,
)
from xai_causal.data.matching import match_names
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.files.arrow import read_arrow_blocks
from xai_causal.files.layout import (
    HEADER_SEARCH_ROWS,
    STRING_DTYPE,
    find_header,
    has_row_names,
    is_truncated,
    parse_column_names,
)
from xai_causal.files.options import ReadOptions
from xai_causal.files.quotes import check_quotes

BLOCK_ROWS = 20_000
BLOCK_BYTES = 1 << 22
MAX_STREAMED_DETECTION_BYTES = 64 << 20  # a batch of any size is read in bounded memory
_DECOMPRESSORS: dict[bytes, Any] = {  # by magic number
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
# With rarer encodings among its choices, chardet misdetects Western European text.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "gb18030"]


class _DelimitedLayout(NamedTuple):
    """The start of a text file, parsed with one candidate separator."""

    score: tuple[float, ...]  # the highest score, compared lexicographically, is selected
    separator: str
    rows: list[list[str]]  # the header, and the rows after it
    header_line: int  # the 1-based line number on which the header ends


@dataclass
class FileSource:
    """One data file. Reading it sets the last three fields, which `ColumnParser` uses."""

    path: Path
    expected_columns: Sequence[str]
    options: ReadOptions
    warn: Callable[[str], None]
    is_streamed: bool  # the size limits do not apply to a streamed file
    separator: str | None = None
    assumed_encoding: str | None = None  # a detected legacy code page, which may be wrong
    is_typed: bool = False  # the format distinguishes strings from numbers

    def read_blocks(self) -> Iterator[pd.DataFrame]:
        """Return an iterator of blocks. Magic numbers take precedence over the file extension."""
        if self.path.exists() and not self.path.is_file():
            raise XaiCausalError("The data must be a regular file, not a directory or a pipe.")
        with self._open_binary() as stream:
            start = stream.read(64)
        if start.startswith((b"PAR1\x15", b"ARROW1\0\0")):
            self.is_typed = True
            return self._read_arrow(is_parquet=start.startswith(b"PAR1"))
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return self._read_workbook()
        suffixes = {suffix.lower() for suffix in self.path.suffixes[-2:]}
        self.is_typed = bool(suffixes & {".json", ".jsonl", ".ndjson"}) or start.startswith(b'{"')
        return self._read_json() if self.is_typed else self._read_delimited()

    def _open_binary(self) -> IO[bytes]:
        with self.path.open("rb") as stream:
            start = stream.read(8)
        for magic_number, open_compressed in _DECOMPRESSORS.items():
            if start.startswith(magic_number):
                return open_compressed(self.path, "rb")
        return self.path.open("rb")

    @cached_property
    def _encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        max_bytes = MAX_STREAMED_DETECTION_BYTES if self.is_streamed else MAX_BYTES
        with self._open_binary() as stream:
            data = stream.read(max_bytes)
        detected = chardet.detect(data, max_bytes=max_bytes, include_encodings=_ENCODINGS)
        encoding = detected["encoding"]
        if encoding is None:
            raise XaiCausalError(
                "The file is binary, and not Parquet, Feather or a workbook. "
                "If it is text, set its encoding under [file] in the config."
            )
        if encoding == "ascii":  # a streamed file may continue in UTF-8 after max_bytes
            return "utf-8"
        if not encoding.lower().startswith("utf"):
            self.assumed_encoding = encoding
            self.warn(f"Assumed the encoding {encoding}. If that is wrong, set it under [file].")
        return encoding

    def _open_text(self) -> io.TextIOWrapper:
        encoding = self._encoding
        return io.TextIOWrapper(self._open_binary(), encoding)

    def _scan_file(self, stream: IO[str], column_count: int, max_bytes: int | None = None) -> str:
        """Raise if the file exceeds the size limits, and otherwise return its last line."""
        size = 0
        line_count = 0
        tail = ""
        stream.seek(0)
        while block := stream.read(BLOCK_BYTES):
            size += len(block)
            line_count += block.count("\n")
            tail = (tail + block)[-BLOCK_BYTES:]
            if max_bytes or not self.is_streamed:
                check_byte_count(size, max_bytes or MAX_BYTES)
                check_cell_count(line_count - HEADER_SEARCH_ROWS, column_count)
        stream.seek(0)
        return tail.rstrip("\n ").rpartition("\n")[2]

    def _read_delimited(self) -> Iterator[pd.DataFrame]:
        with self._open_text() as stream:
            head = stream.read(BLOCK_BYTES).removeprefix("\ufeff").split("\n", HEADER_SEARCH_ROWS)
            head = [f"{line}\n" for line in head[:HEADER_SEARCH_ROWS]]
            separators = self.options.separator or ",;\t| "
            layouts = [self._parse_layout(head, separator) for separator in separators]
            layout = max(layouts, key=lambda layout: layout.score)
            self.separator = layout.separator
            names = parse_column_names(layout.rows[0], self.expected_columns)
            last_line = self._scan_file(stream, len(names))
            if is_truncated(last_line, layout.rows, layout.separator):
                raise XaiCausalError(
                    f"The last line, {last_line[:60]!r}, has fewer fields than the others, so the "
                    "file seems cut off. Complete the line or remove it."
                )
            skip_spaces = layout.separator == " " or f'{layout.separator} "' in "".join(head)
            for block in self._read_data_rows(stream, layout, skip_spaces=skip_spaces):
                yield block.set_axis(names, axis=1)

    def _read_data_rows(
        self, stream: IO[str], layout: _DelimitedLayout, *, skip_spaces: bool
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows after the header, and raise for a stray quote or an extra field."""
        column_count = len(layout.rows[0])
        for _ in range(layout.header_line):
            stream.readline()
        blocks = pd.read_csv(
            stream,
            sep=layout.separator,
            names=range(max(map(len, layout.rows)) + 1),  # the extra column detects long rows
            dtype=STRING_DTYPE,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=skip_spaces,
            index_col=False,
            chunksize=BLOCK_ROWS,
        )
        are_quotes_checked = False
        for block in blocks:
            block.index += layout.header_line + 1
            if not are_quotes_checked and _has_multiline_cell(block):
                with self._open_text() as lines:
                    body = islice(lines, layout.header_line, None)
                    check_quotes(
                        body,
                        layout.separator,
                        column_count,
                        skip_spaces=skip_spaces,
                        offset=layout.header_line,
                    )
                are_quotes_checked = True
            has_extra_field = (block.iloc[:, column_count:] != "").any(axis=1)
            if has_extra_field.any():
                raise XaiCausalError(
                    f"Row {has_extra_field.idxmax()} has more fields than the header's "
                    f"{column_count}. Put values that hold {layout.separator!r} in quotes, "
                    "or set the separator."
                )
            yield block.iloc[:, :column_count]

    def _parse_layout(self, head: list[str], separator: str) -> _DelimitedLayout:
        """Parse the leading lines `head` with `separator`, and score the result."""
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        rows = []
        line_numbers = []
        for row in reader:
            if "".join(row).strip():
                rows.append(row)
                line_numbers.append(reader.line_num)
        if not rows:
            raise XaiCausalError("The file is empty.")
        if has_row_names(rows[0], rows[1:], "".join(head[line_numbers[0] :]), separator):
            rows[0].insert(0, "")

        header_index, match_count = find_header(rows, self.expected_columns)
        rows = rows[header_index:]
        column_count = len(rows[0])
        complete_fraction = sum(len(row) == column_count for row in rows) / len(rows)
        is_table = column_count > 1 and (separator != " " or complete_fraction == 1)
        score = (
            match_count,
            is_table,
            separator != " ",
            complete_fraction,
            -header_index,
            column_count,
        )
        return _DelimitedLayout(score, separator, rows, line_numbers[header_index])

    def _read_workbook(self) -> Iterator[pd.DataFrame]:
        """Yield the worksheet whose header contains the most expected columns."""
        candidates = []
        for sheet in self._load_worksheets():
            head = sheet.head(HEADER_SEARCH_ROWS).astype(STRING_DTYPE).fillna("")
            if len(head):
                header_index, match_count = find_header(
                    head.to_numpy().tolist(), self.expected_columns
                )
                score = (match_count, sheet.shape[1] > 1, len(head) > header_index + 10)
                candidates.append((score, sheet, header_index))
        if not candidates:
            raise XaiCausalError("The file is empty.")
        _, sheet, header_index = max(candidates, key=lambda candidate: candidate[0])
        sheet.index += 1
        names = parse_column_names(list(map(str, sheet.iloc[header_index])), self.expected_columns)
        yield sheet.iloc[header_index + 1 :].set_axis(names, axis=1)

    def _load_worksheets(self) -> list[pd.DataFrame]:
        """Return the worksheet that the options name, or else all visible ones."""
        if zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                uncompressed_size = sum(member.file_size for member in archive.infolist())
            check_byte_count(uncompressed_size, MAX_DOCUMENT_BYTES)
        with self.path.open("rb") as stream, pd.ExcelFile(stream, engine="calamine") as workbook:
            sheet_names = [
                sheet.name
                for sheet in workbook.book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                and sheet.visible == SheetVisibleEnum.Visible
            ]
            requested_name = self.options.sheet
            if requested_name is not None:
                matched_names = match_names(workbook.sheet_names, [requested_name])
                check_choices("sheet", [requested_name], matched_names)
                sheet_names = [workbook.sheet_names[matched_names.index(requested_name)]]
            if not sheet_names:
                raise XaiCausalError("The workbook has no visible worksheet.")
            sheets = pd.read_excel(
                workbook, sheet_names, header=None, dtype=object, na_filter=False
            )
        return list(sheets.values())

    def _read_json(self) -> Iterator[pd.DataFrame]:
        keys: dict[str, object] = {}  # an ordered set of the keys of all rows so far
        with self._open_text() as stream:
            records = self._iter_json_records(stream)
            while block := dict(islice(records, BLOCK_ROWS)):
                for row_number, row in block.items():
                    if not isinstance(row, dict):
                        raise XaiCausalError(f"Row {row_number} is not a JSON object.")
                    keys |= row
                names = parse_column_names(list(keys), self.expected_columns)
                columns = {key: [row.get(key) for row in block.values()] for key in keys}
                yield pd.DataFrame(columns, index=list(block), dtype=object).set_axis(names, axis=1)

    def _iter_json_records(self, stream: IO[str]) -> Iterator[tuple[int, Any]]:
        """Yield the row number and value of each element of a JSON array or JSON Lines file."""
        is_array = stream.read(100).lstrip().startswith("[")
        stream.seek(0)
        if is_array:
            self._scan_file(stream, column_count=1, max_bytes=MAX_DOCUMENT_BYTES)
            yield from enumerate(_parse_json(stream.read(), line_offset=0), start=1)
            return
        self._scan_file(stream, column_count=stream.readline(BLOCK_BYTES).count('":'))
        for line_number, line in enumerate(stream, start=1):
            if line.strip():
                yield line_number, _parse_json(line.rstrip(), line_offset=line_number - 1)

    def _read_arrow(self, *, is_parquet: bool) -> Iterator[pd.DataFrame]:
        blocks = read_arrow_blocks(
            self.path,
            is_parquet=is_parquet,
            block_rows=BLOCK_ROWS,
            is_streamed=self.is_streamed,
            warn=self.warn,
        )
        for block in blocks:
            names = parse_column_names(list(map(str, block)), self.expected_columns)
            yield block.set_axis(names, axis=1)


def _has_multiline_cell(block: pd.DataFrame) -> bool:
    return any(values.str.contains("\n", regex=False).any() for _, values in block.items())


def _parse_json(text: str, line_offset: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line_number = line_offset + getattr(error, "lineno", 1)
        cause = getattr(error, "msg", error)
        raise XaiCausalError(f"Line {line_number} is not valid JSON: {cause}.") from None
