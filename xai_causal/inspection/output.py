"""The output formatting that the overview and the audit share."""

import json

import pandas as pd

from xai_causal._utils.types import JsonObject


def convert_to_records(table: pd.DataFrame) -> list[JsonObject]:
    """Return the rows of `table` as JSON-compatible values, with None for NaN."""
    return json.loads(table.to_json(orient="records", double_precision=15))


def format_fraction(fraction: float) -> str:
    """Return a percentage. Only none and all print as 0% and 100%."""
    distance_to_bound = min(fraction, 1 - fraction)
    if 1e-9 < distance_to_bound < 0.001:
        return "<0.1%" if fraction < 0.5 else ">99.9%"
    needs_decimal = distance_to_bound > 1e-9 and not 0.1 <= fraction <= 0.99
    return f"{fraction:.1%}" if needs_decimal else f"{fraction:.0%}"
