"""The rows that the page's users may look up by id."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal._utils.types import TableLike
from xai_causal.data.matching import normalize_text
from xai_causal.data.validation import coerce_rows
from xai_causal.explain.components import Components
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.rendering.formatting import format_config_key
from xai_causal.serve.errors import HTTPError


@dataclass(frozen=True)
class RowLookup:
    rows: pd.DataFrame
    identifiers: list[RowIdentifier]
    normalized_ids: pd.Index

    def find_row(self, row_id: str) -> tuple[pd.Series, RowIdentifier]:
        """Return the only row with the id `row_id`, or raise an `HTTPError` with status 404."""
        matching_indices = np.flatnonzero(self.normalized_ids == normalize_text(row_id))
        if len(matching_indices) == 0:
            raise HTTPError(404, f"No row has the id {row_id!r}.")
        if len(matching_indices) > 1:
            raise HTTPError(404, f"{len(matching_indices)} rows have the id {row_id!r}.")
        # The cast to object keeps integers from becoming floats in the Series.
        row = self.rows.iloc[matching_indices].astype(object).iloc[0]
        return row, self.identifiers[matching_indices[0]]


def build_row_lookup(components: Components, table: TableLike | None) -> RowLookup:
    if table is None:
        return RowLookup(pd.DataFrame(), [], pd.Index([]))
    rows = coerce_rows(table, components.space.all_columns)
    identifiers = components.naming.resolve_or_number_rows(rows)
    components.predictor.conform_rows(rows[:0])  # raises at startup if a column is absent
    ids = [normalize_text(format_config_key(identifier.id)) for identifier in identifiers]
    return RowLookup(rows, identifiers, pd.Index(ids))
