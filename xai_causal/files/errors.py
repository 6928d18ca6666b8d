"""Errors that locate an invalid cell in a data file."""

import pandas as pd

from xai_causal.errors import XaiCausalError


def format_cell_location(text: pd.Series) -> str:
    """Return the row number, column name and content of the first cell in `text`."""
    return f"Row {text.index[0]}: column {text.name!r} holds {text.iloc[0][:60]!r}"


def build_invalid_cell_error(invalid_text: pd.Series, kind: str) -> XaiCausalError:
    """Return the error for unparsable cells in a column that is inferred to be of `kind`."""
    return XaiCausalError(
        f"{format_cell_location(invalid_text)} among {kind}s. Correct the cell, or give the column "
        'the kind "category" in the config.'
    )
