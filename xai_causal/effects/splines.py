"""Univariate spline bases: piecewise linear for an ordered feature, one-hot for a categorical one.

A spline is the array of its `BASIS_SIZE` coefficients. A value's knot coordinate is its fractional
index in that array, so a spline is evaluated by linear interpolation.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.data.row_batch import RowBatch, count_lower_cuts, stack_cuts
from xai_causal.data.schema import Column

KNOT_COUNT = 9
MAX_LEVELS = 24
OTHER_LEVEL_INDEX = MAX_LEVELS
MISSING_INDEX = MAX_LEVELS + 1
BASIS_SIZE = MAX_LEVELS + 3  # the last coefficient is padding for the interpolation
MAX_HINGE_TERMS = 3  # per ordered feature; more would reduce the power of significance tests


@dataclass(frozen=True)
class SplineBasis:
    """The knots or the levels of one feature."""

    column: Column
    knots: tuple[float, ...] = ()

    @classmethod
    def from_values(cls, column: Column, values: pd.Series) -> SplineBasis:
        """Return a basis with knots at the quantiles of `values`, or with its frequent levels."""
        if not column.is_usable or not values.count():
            return cls(Column(column.name, "text"))
        if not column.is_ordered:
            return cls(Column(column.name, column.kind, column.get_frequent_levels(MAX_LEVELS)))
        numeric_values = column.to_float_array(values)
        knots = _compute_quantile_knots(numeric_values)
        if len(knots) <= KNOT_COUNT // 2:  # one value dominates, so add knots for the others
            knots = np.union1d(knots, _compute_quantile_knots(np.unique(numeric_values)))
        return cls(replace(column, levels=(), counts=()), tuple(knots.tolist()))

    def compute_knot_coordinates(self, values: pd.Series) -> np.ndarray:
        """Return the knot coordinate of each value."""
        if self.knots:
            numeric_values = self.column.to_float_array(values)
            coordinates = np.interp(numeric_values, self.knots, range(len(self.knots)))
            return np.where(np.isnan(coordinates), MISSING_INDEX, coordinates)
        codes = np.full(len(values), -1)
        if self.column.levels:
            codes = self.column.to_level_codes(values)
        fallback_indices = np.where(pd.isna(values.array), MISSING_INDEX, OTHER_LEVEL_INDEX)
        return np.where(codes >= 0, codes, fallback_indices).astype(float)


def _compute_quantile_knots(values: np.ndarray) -> np.ndarray:
    return compute_quantile_cuts(
        values, KNOT_COUNT - 1, method="nearest", include_min=True, include_max=True
    )


def compute_coordinate_matrix(
    spline_bases: Mapping[str, SplineBasis], frame: pd.DataFrame
) -> np.ndarray:
    """Return the knot coordinates of `frame`, (rows, features)."""
    return np.column_stack(
        [basis.compute_knot_coordinates(frame[name]) for name, basis in spline_bases.items()]
    )


@dataclass(frozen=True, eq=False)
class KnotEncoder:
    """The bases of all features, stacked so that a batch needs no operation per feature."""

    knots: np.ndarray  # (features, knots), padded with infinity
    has_knots: np.ndarray  # (features,)
    index_by_level: list[dict[Any, int]]

    @classmethod
    def from_bases(cls, spline_bases: Mapping[str, SplineBasis]) -> KnotEncoder:
        bases = spline_bases.values()
        return cls(
            knots=stack_cuts([basis.knots or (0.0,) for basis in bases]),
            has_knots=np.array([bool(basis.knots) for basis in bases]),
            index_by_level=[basis.column.index_by_level for basis in bases],
        )

    def encode_rows(self, rows: RowBatch) -> np.ndarray:
        """Return what `compute_coordinate_matrix` does for the same rows."""
        values = np.clip(rows.matrix, self.knots[:, 0], np.finfo(float).max)
        knot_indices = count_lower_cuts(values, self.knots[:, 1:])
        feature_indices = np.arange(len(self.knots))
        lower_knots = self.knots[feature_indices, knot_indices]
        upper_knots = self.knots[feature_indices, knot_indices + 1]
        interpolated = knot_indices + (values - lower_knots) / (upper_knots - lower_knots)

        level_codes = rows.look_up_levels(self.index_by_level)
        level_codes = np.where(level_codes < 0, OTHER_LEVEL_INDEX, level_codes)
        coordinates = np.where(self.has_knots, interpolated, level_codes)
        return np.where(rows.is_missing | np.isnan(coordinates), MISSING_INDEX, coordinates)


def evaluate_basis(knot_coordinates: np.ndarray) -> np.ndarray:
    """Return the basis functions' values, (..., basis): the design matrix of a spline."""
    return np.maximum(0, 1 - np.abs(knot_coordinates[..., None] - np.arange(BASIS_SIZE)))


def evaluate_splines(spline_coefficients: np.ndarray, knot_coordinates: np.ndarray) -> np.ndarray:
    """Return each feature's spline at each row, (rows, features, outputs).

    `spline_coefficients` is (features, basis, outputs) and `knot_coordinates` is (rows, features).
    """
    knot_indices = knot_coordinates.astype(int)
    fractions = (knot_coordinates - knot_indices)[..., None]
    feature_indices = np.arange(len(spline_coefficients))
    return (
        spline_coefficients[feature_indices, knot_indices] * (1 - fractions)
        + spline_coefficients[feature_indices, knot_indices + 1] * fractions
    )


def build_centered_terms(spline_basis: SplineBasis, knot_coordinates: np.ndarray) -> np.ndarray:
    """Return a feature's regression terms as zero-mean splines, (basis, terms).

    An ordered feature has its rank, then hinge functions of the rank, then a missing indicator.
    A categorical feature has dummy variables. Constant terms are dropped.
    """
    frequencies = evaluate_basis(knot_coordinates).mean(axis=0)
    knot_count = len(spline_basis.knots)
    if knot_count:
        midranks = frequencies.cumsum() - frequencies / 2
        ranks = np.where(np.arange(BASIS_SIZE) < MAX_LEVELS, midranks, 0)
        hinge_count = min(MAX_HINGE_TERMS, max(1, knot_count - 1))
        hinge_locations = np.arange(hinge_count) / MAX_HINGE_TERMS
        hinge_terms = np.maximum(ranks[:, None] - hinge_locations, 0)
        terms = np.column_stack([hinge_terms, np.eye(BASIS_SIZE)[MISSING_INDEX]])
    else:
        terms = np.delete(np.eye(BASIS_SIZE), frequencies.argmax(), axis=1)
    terms = terms - frequencies @ terms
    variances = frequencies @ terms**2
    return terms[:, variances > 1e-9]
