"""Sample and bin the rows of a table for causal discovery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from xai_causal._utils.limits import check_table_size
from xai_causal.data.bins import (
    MAX_LEVELS,
    Bins,
    build_outcome_bins,
    build_supervised_bins,
    build_user_bins,
    build_value_bins,
    compute_quantile_cuts,
)
from xai_causal.data.schema import Column, Schema, infer_outcome_column
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.graph.structure import Note

MAX_SEARCH_ROWS = 50_000
MAX_DUMMIES = 2_000  # All columns share this limit, so a wide table keeps fewer levels of each.


@dataclass(frozen=True)
class Variable:
    """A column on the sampled rows. `numeric_values` is None if it is scored as categorical."""

    bins: Bins
    codes: np.ndarray
    numeric_values: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.bins.column

    @property
    def level_count(self) -> int:
        return len(self.bins.names)

    @property
    def unbinned_values(self) -> np.ndarray:
        return self.codes if self.numeric_values is None else self.numeric_values

    def take_rows(self, row_indices: np.ndarray) -> Variable:
        numeric_values = None if self.numeric_values is None else self.numeric_values[row_indices]
        return replace(self, codes=self.codes[row_indices], numeric_values=numeric_values)


@dataclass(frozen=True)
class DiscoverySample:
    """The input of the search.

    Attributes:
        variables: The features, sorted by name so that column order cannot matter, then the
            outcome.
        outcome_classes: Each row's class index, or its quartile for a numeric outcome.
        notes: The columns that were excluded and the limits that were reached.
        is_complete: Whether the sample contains every row that has an outcome.
    """

    variables: tuple[Variable, ...]
    outcome_classes: np.ndarray
    notes: tuple[Note, ...]
    is_complete: bool

    @property
    def bins(self) -> dict[str, Bins]:
        return {variable.name: variable.bins for variable in self.variables}


def prepare_sample(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    target_kind: str | None,
    *,
    cuts: Mapping[str, Sequence[object]],
    rng: np.random.Generator,
) -> DiscoverySample:
    """Bin the usable columns of `frame` on at most `MAX_SEARCH_ROWS` labeled rows."""
    check_choices("column", cuts, frame.columns)
    if target in cuts:
        raise XaiCausalError(
            f"cuts must not name the target, got {target!r}. Bin the target in the data instead."
        )
    labeled_rows = np.flatnonzero(frame[target].notna())
    check_table_size(len(labeled_rows), frame.shape[1] - 1)
    is_complete = len(labeled_rows) <= MAX_SEARCH_ROWS
    sampled_rows = labeled_rows
    notes = []
    if not is_complete:
        positions = rng.choice(len(labeled_rows), MAX_SEARCH_ROWS, replace=False)
        sampled_rows = labeled_rows[np.sort(positions)]
        notes.append(Note("rows"))

    def select_values(name: str, row_indices: np.ndarray) -> pd.Series:
        return frame[name] if len(row_indices) == len(frame) else frame[name].iloc[row_indices]

    outcome_column = infer_outcome_column(select_values(target, labeled_rows), target_kind)
    outcome, classes = _build_outcome_variable(outcome_column, select_values(target, sampled_rows))
    max_levels = int(np.clip(MAX_DUMMIES // frame.shape[1], 4, MAX_LEVELS))
    variables = []
    for name in sorted(frame.columns.drop(target)):
        values = select_values(name, sampled_rows)
        column = schema[name]
        is_continuous = column.is_ordered and not column.levels
        numeric_values = column.to_float_array(values) if is_continuous else None
        if name in cuts:
            bins = build_user_bins(column, cuts[name])
        elif not column.is_usable:
            notes.append(Note(column.kind, (name,)))
            continue
        elif numeric_values is None:
            bins = build_value_bins(column, max_levels=max_levels)
        else:
            bins = build_supervised_bins(column, numeric_values, classes)
        if bins.pooled and len(bins.values) == max_levels - 1 and len(column.levels) > max_levels:
            notes.append(Note("levels", (name,)))
        codes = bins.encode_values(values).astype(np.int16)
        variables.append(Variable(bins, codes, numeric_values))
    return DiscoverySample((*variables, outcome), classes, tuple(notes), is_complete)


def _build_outcome_variable(column: Column, values: pd.Series) -> tuple[Variable, np.ndarray]:
    """Return the outcome as a variable, and each row's class index or quartile."""
    bins = build_outcome_bins(column)
    codes = bins.encode_values(values)
    if not column.is_ordered:
        return Variable(bins, codes), codes
    numeric_values = column.to_float_array(values)
    quartiles = compute_quantile_cuts(numeric_values, 4)
    # If most values equal the maximum, a right-closed cut there would leave a single class.
    side: Literal["left", "right"] = "right" if quartiles[0] > column.low else "left"
    return Variable(bins, codes, numeric_values), np.searchsorted(quartiles, numeric_values, side)


def standardize_values(values: np.ndarray) -> np.ndarray:
    """Return z-scores, or zeros for a constant column."""
    scaled = values / (np.abs(values).max() or 1)  # Scaling first prevents overflow in squares.
    centered = scaled - scaled.mean()
    return centered / (centered.std() or 1)
