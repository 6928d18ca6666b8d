"""Stream the records of a file: one JSON explanation, or a batch in any of its formats."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, parquet

from xai_causal._utils.spreadsheet import unescape_formula
from xai_causal._utils.types import JsonObject
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.explain.recorded_options import OPTION_NAMES
from xai_causal.persistence.provenance import Provenance
from xai_causal.persistence.records import read_field

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".parquet")
_PARQUET_BATCH_ROWS = 1_024


@dataclass(frozen=True)
class Record:
    """A stored explanation. A row that failed in its batch has no `provenance`."""

    content: JsonObject
    provenance: Provenance | None
    options: JsonObject

    @property
    def id(self) -> Any:
        return self.content.get("id")


def is_table_file(path: Path) -> bool:
    """Return whether `path` is a CSV or Parquet file, whose records lack the rows' values."""
    suffix = path.suffix.lower()
    if suffix not in _JSON_SUFFIXES + _TABLE_SUFFIXES:
        raise XaiCausalError(f"RECORD must end in .json, .jsonl, .csv or .parquet, got {path}.")
    return suffix in _TABLE_SUFFIXES


def read_records(path: Path) -> Iterator[Record]:
    parse_record = _parse_table_record if is_table_file(path) else _parse_json_record
    record_number = 1
    try:
        for content in _read_contents(path):
            is_failure = isinstance(content, dict) and content.get("error")
            record = Record(content, None, {}) if is_failure else parse_record(content)
            check_choices("option", record.options, OPTION_NAMES)
            yield record
            record_number += 1
    except OSError as error:
        raise XaiCausalError(f"Cannot read {path}: {error.strerror or error}.") from None
    except KeyError as error:
        raise XaiCausalError(
            f"Record {record_number} of {path} lacks the key {error}. It must be an explanation "
            "with a provenance, as `explain` writes it."
        ) from None
    except (ValueError, TypeError, RecursionError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise XaiCausalError(f"Record {record_number} of {path} is invalid: {cause}.") from None


def _read_contents(path: Path) -> Iterator[Any]:
    match path.suffix.lower():
        case ".json":
            document = json.loads(path.read_bytes())
            if isinstance(document, dict):  # `Explanations.to_dict` has this key
                document = document.get("explanations", [document])
            yield from document
        case ".csv":
            yield from _read_csv_rows(path)
        case ".parquet":
            with parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
                    yield from batch.to_pylist()
        case _:
            with path.open("rb") as lines:
                yield from (json.loads(line) for line in lines if line.strip())


def _read_csv_rows(path: Path) -> Iterator[JsonObject]:
    """Yield each cell as text, so that an id such as 007 keeps its spelling."""
    parse_options = csv.ParseOptions(newlines_in_values=True)
    with csv.open_csv(path, parse_options=parse_options) as reader:
        column_types = dict.fromkeys(reader.schema.names, pa.string())
    convert_options = csv.ConvertOptions(column_types=column_types)
    with csv.open_csv(path, parse_options=parse_options, convert_options=convert_options) as reader:
        for batch in reader:
            for row in batch.to_pylist():
                yield {name: unescape_formula(cell) or None for name, cell in row.items()}


def _parse_json_record(content: JsonObject) -> Record:
    provenance = _read_provenance(content["provenance"])
    for reason in read_field(content, "reasons", list[dict]):
        read_field(reason, "column", str)
        read_field(reason, "value", object)
    return _build_record(content, provenance, read_field(content, "options", dict))


def _parse_table_record(content: JsonObject) -> Record:
    provenance = _read_provenance(content)
    json_cells = {
        name: json.loads(content[name]) for name in ("options", "recourse") if content.get(name)
    }
    content = content | json_cells
    return _build_record(content, provenance, read_field(content, "options", dict))


def _read_provenance(content: JsonObject) -> Provenance:
    return Provenance(*(read_field(content, name, str) for name in Provenance._fields))


def _build_record(content: JsonObject, provenance: Provenance, options: JsonObject) -> Record:
    for name in ("id", "prediction", "score"):  # without these, any answer would match
        read_field(content, name, object)
    return Record(content, provenance, options)
