"""Resolution of row identifiers from an id column or the index, with an optional title."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.schema import ID_NAME_PATTERN, INDEX_PLACEHOLDER, Schema
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.settings import Settings


class RowIdentifier(NamedTuple):
    id: Any = None
    kind: str | None = None  # the label of the id, such as its column's name
    title: str | None = None
    letter_values: tuple[tuple[str, str], ...] = ()  # (column, text) for a letter's head


@dataclass(frozen=True)
class RowIdResolver:
    column: str | None = None
    is_inferred: bool = False  # whether `column` was inferred, in which case rows may lack it
    index_name: str | None = None  # the name of a non-default index at fit; "" if it was unnamed
    title: str | None = None
    letter_columns: tuple[str, ...] = ()  # from the settings, so they are not stored

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.title) if name]

    @property
    def optional_column(self) -> str | None:
        return self.column if self.is_inferred else None

    def resolve_identifiers(
        self, rows: pd.DataFrame, explicit_ids: Sequence[Any] | None = None
    ) -> list[RowIdentifier]:
        """Return one identifier per row, from `explicit_ids`, the id column or the index."""
        ids: Any = explicit_ids
        kind = _get_id_label(explicit_ids) or (None if self.is_inferred else self.column)
        if explicit_ids is None and self.column in rows:
            ids = rows[self.column]
            kind = self.column
        elif explicit_ids is None and self._is_identifying_index(rows.index):
            ids = rows.index
            kind = _get_id_label(rows.index) or self.index_name or None
        elif explicit_ids is None:
            ids = [None] * len(rows)
        if kind and INDEX_PLACEHOLDER.fullmatch(kind):
            kind = None
        if len(ids) != len(rows):
            raise XaiCausalError(f"There are {len(ids)} ids for {len(rows)} rows.")
        titles = map(to_json_scalar, rows.get(self.title, [None] * len(rows)))
        letter_values = self._read_letter_values(rows)
        return [
            row_id
            if isinstance(row_id, RowIdentifier)
            else RowIdentifier(_normalize_id(row_id), kind, title and str(title), values)
            for row_id, title, values in zip(ids, titles, letter_values, strict=True)
        ]

    def resolve_or_number_rows(
        self, rows: pd.DataFrame, explicit_ids: Sequence[Any] | None = None
    ) -> list[RowIdentifier]:
        """Like `resolve_identifiers`, but number the rows from 1 if they have no ids."""
        if explicit_ids is None and self.column not in rows:
            explicit_ids = range(1, len(rows) + 1) if is_default_index(rows.index) else rows.index
        return self.resolve_identifiers(rows, explicit_ids)

    def _read_letter_values(self, rows: pd.DataFrame) -> list[tuple[tuple[str, str], ...]]:
        columns = [
            [(name, _format_letter_value(value)) for value in rows[name]]
            for name in self.letter_columns
            if name in rows
        ]
        return list(zip(*columns, strict=True)) if columns else [()] * len(rows)

    def _is_identifying_index(self, index: pd.Index) -> bool:
        """Treat an unnamed integer index as positional, unless the index at fit held ids."""
        has_ids = (
            _get_id_label(index) or index.dtype.kind not in "iu" or self.index_name is not None
        )
        return bool(has_ids) and not (isinstance(index, pd.RangeIndex) and is_default_index(index))


def infer_row_id_resolver(
    frame: pd.DataFrame, index: pd.Index, schema: Schema, settings: Settings
) -> RowIdResolver:
    """Return a resolver for `settings.id`, or else for a named index or an inferred id column."""
    check_choices("title column", [settings.title] if settings.title else [], list(frame.columns))
    index_name = None if is_default_index(index) else _get_id_label(index) or ""
    if settings.id:
        return RowIdResolver(
            settings.id, is_inferred=False, index_name=index_name, title=settings.title
        )
    candidates = [
        name
        for name, column in schema.items()
        if column.kind == "id"
        and not column.has_missing
        and name != settings.title
        and frame[name].is_unique
    ]
    if len(candidates) != 1:
        candidates = [name for name in candidates if _is_id_name(name)]
    id_column = candidates[0] if len(candidates) == 1 and not index_name else None
    return RowIdResolver(id_column, is_inferred=True, index_name=index_name, title=settings.title)


def is_default_index(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _is_id_name(name: str) -> bool:
    return bool(ID_NAME_PATTERN.search(name) or INDEX_PLACEHOLDER.fullmatch(name))


def _get_id_label(ids: Any) -> str | None:
    names = ids.names if isinstance(ids, pd.Index) else [getattr(ids, "name", None)]
    return " / ".join(str(name) for name in names if name is not None) or None


def _format_letter_value(value: object) -> str:
    """Return `value` as text. A postcode is a float if its column has missing values."""
    scalar = to_json_scalar(value)
    if isinstance(scalar, float):
        return str(scalar).removesuffix(".0")
    return "" if scalar is None else str(scalar).strip()


def _normalize_id(value: Any) -> Any:
    if isinstance(value, tuple):  # a MultiIndex label
        return " / ".join(str(to_json_scalar(part)) for part in value)
    return to_json_scalar(value)
