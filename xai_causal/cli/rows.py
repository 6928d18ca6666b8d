"""Read the rows to explain, and resolve their ids and outcomes."""

from argparse import Namespace

import numpy as np
import pandas as pd

from xai_causal.cli.settings import load_config
from xai_causal.data.matching import match_level, match_names
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.explain.explainer import Explainer
from xai_causal.files.input_dtypes import parse_numeric_strings
from xai_causal.files.read import read_chunks


def read_rows(args: Namespace, explainer: Explainer, path: str) -> pd.DataFrame:
    """Read the data file `path` with the column kinds of a fitted explainer."""
    id_column = get_id_column(args, explainer)
    read_options = load_config(args).file
    chunks = read_chunks(path, explainer.schema_, id_column, read_options, enforce_size_limits=True)
    return pd.concat(chunks, ignore_index=True)


def get_id_column(args: Namespace, explainer: Explainer) -> str | None:
    return load_config(args).id or explainer.components.naming.column


def set_id_index(args: Namespace, explainer: Explainer, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` indexed by its id column, or else by row number from 1."""
    id_column = get_id_column(args, explainer)
    is_optional = id_column == explainer.components.naming.optional_column
    if id_column is None or (is_optional and id_column not in table):
        return _set_row_number_index(table)
    (id_column,) = match_names([id_column], table.columns)
    check_choices("id column", [id_column], list(table.columns))
    ids = table[id_column]
    numeric_ids = parse_numeric_strings(ids)
    if numeric_ids is not None and numeric_ids.dtype.kind == "i":
        ids = numeric_ids
    return table.set_axis(pd.Index(ids, name=id_column))


def get_outcome_column(
    args: Namespace, explainer: Explainer, table: pd.DataFrame
) -> pd.Series | None:
    """Return the observed outcomes in `table`, or None if it has no target column."""
    target = load_config(args).target or explainer.components.causal_model.graph.target
    (column,) = match_names([target], table.columns)
    if column in explainer.components.space.all_columns:
        return None
    return table.get(column)


def find_row_index(args: Namespace, explainer: Explainer, table: pd.DataFrame, row_id: str) -> int:
    """Return the zero-based index of the row that `--row` names.

    A numeric `row_id` is a row number from 1, unless the user configured an id column.
    """
    has_configured_id = load_config(args).id or explainer.components.settings.id
    if row_id.strip().isdecimal() and not has_configured_id:
        table = _set_row_number_index(table)
    label = match_level(row_id, table.index.dropna().unique())
    matching_indices = np.flatnonzero(table.index.isin([label]))
    if len(matching_indices) == 1:
        return int(matching_indices[0])
    id_column = table.index.name
    if len(matching_indices) > 1:
        raise XaiCausalError(f"{len(matching_indices)} rows have the {id_column} {row_id!r}.")
    if id_column is None:
        raise XaiCausalError(
            f"There is no row {row_id!r}: rows are numbered from 1 to {len(table)}. "
            "To find a row by a column's value, name the column with --id."
        )
    raise XaiCausalError(f"No row has the {id_column} {row_id!r}.")


def _set_row_number_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
