"""The constraint classes, which check rows and propagate a change to dependent features.

Constraints are vectorized over `EncodedColumns`, which hold each feature's numeric values or
category codes as floats, with NaN for a missing value.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from xai_causal._utils.types import Scalar
from xai_causal.data.schema import Schema

type EncodedColumns = Mapping[str, np.ndarray]
# Each change is a feature name, the mask of the rows that change, and the new encoded values.
type PropagatedChanges = Iterator[tuple[str, np.ndarray, np.ndarray | float]]
type FeatureLevel = tuple[str, Any]  # A feature name and its value, or None for missing.
type Coefficient = float | tuple[float, ...]

_LINEAR_TOLERANCE = 0.01  # A linear equivalence may be off by this fraction of its range.


def is_equal_or_both_nan(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


class _BaseConstraint(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """The constraint as text, which also identifies it in the settings."""

    @abstractmethod
    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        """Return a mask of rows. A missing value violates only a constraint that mentions it."""

    def propagate_change(
        self, original: EncodedColumns, modified: EncodedColumns, schema: Schema
    ) -> PropagatedChanges:
        """Yield the further changes that make `modified` satisfy this constraint."""
        yield from ()

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class OneHotConstraint(_BaseConstraint):
    """One-hot encoded input columns. They form one feature, so no change can violate this."""

    facts: tuple[str]
    columns: tuple[str, ...]
    kind: Literal["one_of"] = "one_of"

    @property
    def name(self) -> str:
        return f"{self.facts[0]} is one of {len(self.columns)} columns"

    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        return np.ones(len(columns[self.facts[0]]), dtype=bool)


@dataclass(frozen=True, repr=False)
class ImplicationConstraint(_BaseConstraint):
    """The first of `levels` implies the others.

    If `fallback_values` is set, the levels occur only together, and it holds each feature's typical
    value on the remaining rows.
    """

    levels: tuple[FeatureLevel, ...]
    fallback_values: tuple[Any, ...] = ()
    kind: Literal["fixes"] = "fixes"

    @property
    def facts(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.levels)

    @property
    def name(self) -> str:
        antecedent, *consequents = (
            f"{name} is {_format_value(value)}" for name, value in self.levels
        )
        operator = "<=>" if self.fallback_values else "=>"
        return f"{antecedent} {operator} {', '.join(consequents)}"

    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        matches = self._match_levels(columns, schema)
        mismatches = ~matches & ~np.isnan([columns[name] for name in self.facts])
        applies = matches.any(axis=0) if self.fallback_values else matches[0]
        return ~(applies & mismatches.any(axis=0))

    def propagate_change(
        self, original: EncodedColumns, modified: EncodedColumns, schema: Schema
    ) -> PropagatedChanges:
        original_matches = self._match_levels(original, schema)
        matches = self._match_levels(modified, schema)
        new_matches = matches & ~original_matches
        is_activated = new_matches.any(axis=0) if self.fallback_values else new_matches[0]
        is_deactivated = (original_matches & ~matches).any(axis=0)
        for index, (name, value) in enumerate(self.levels):
            yield name, is_activated & ~matches[index], schema[name].encode_value(value)
            if self.fallback_values:
                typical_value = schema[name].encode_value(self.fallback_values[index])
                yield name, is_deactivated & matches[index], typical_value

    def _match_levels(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        """Return whether each row has each level, with shape (levels, rows)."""
        matches = [
            is_equal_or_both_nan(columns[name], schema[name].encode_value(value))
            for name, value in self.levels
        ]
        return np.array(matches)


@dataclass(frozen=True, repr=False)
class EquivalenceConstraint(_BaseConstraint):
    """Two features in one-to-one correspondence, such as a degree and its code.

    `pairs` lists the corresponding encoded values. If `is_linear`, the relation is linear and
    `pairs` holds two of its points.
    """

    facts: tuple[str, str]
    pairs: tuple[tuple[float, float], ...]
    is_linear: bool = False
    kind: Literal["same"] = "same"

    @property
    def name(self) -> str:
        return f"{self.facts[0]} <=> {self.facts[1]}"

    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        first, second = self.facts
        error = np.abs(self._map_to_equivalent(columns[first], 0) - columns[second])
        tolerance = 0.0
        if self.is_linear:
            tolerance = _LINEAR_TOLERANCE * abs(self.pairs[0][1] - self.pairs[1][1])
        return ~(error > tolerance)

    def propagate_change(
        self, original: EncodedColumns, modified: EncodedColumns, schema: Schema
    ) -> PropagatedChanges:
        for source_index, (source, target) in enumerate((self.facts, self.facts[::-1])):
            equivalents = self._map_to_equivalent(modified[source], source_index)
            is_changed = ~is_equal_or_both_nan(original[source], modified[source])
            yield target, is_changed & ~np.isnan(equivalents), equivalents

    def _map_to_equivalent(self, values: np.ndarray, source_index: int) -> np.ndarray:
        """Map `values` of `facts[source_index]` to the other feature, or to NaN if unknown."""
        pairs = np.array(sorted(self.pairs, key=lambda pair: pair[source_index]))
        sources = pairs[:, source_index]
        targets = pairs[:, 1 - source_index]
        if self.is_linear:
            return targets[0] + (values - sources[0]) * np.diff(targets) / np.diff(sources)
        indices = np.searchsorted(sources, values).clip(max=len(sources) - 1)
        return np.where(sources[indices] == values, targets[indices], np.nan)


@dataclass(frozen=True, repr=False)
class OrderConstraint(_BaseConstraint):
    """The first feature plus `min_difference` never exceeds the second, as tenure and age."""

    facts: tuple[str, str]
    min_difference: int = 0
    kind: Literal["order"] = "order"

    @property
    def name(self) -> str:
        lower, upper = self.facts
        offset = f" + {self.min_difference}" if self.min_difference else ""
        return f"{lower}{offset} <= {upper}"

    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        lower, upper = self.facts
        return ~(columns[lower] + self.min_difference > columns[upper])


@dataclass(frozen=True, repr=False)
class FormulaConstraint(_BaseConstraint):
    """The feature `result` is the sum of `terms`, or their product if `is_product` is true.

    `terms` maps a numeric feature to its coefficient or exponent, and a categorical feature to one
    amount per level. The residual, a log ratio for a product, lies between `low` and `high`.
    `is_directed` is false if the data cannot tell the formula from its rearrangements.
    """

    result: str
    terms: dict[str, Coefficient] = field(hash=False)
    is_product: bool = False
    low: float = 0.0
    high: float = 0.0
    is_directed: bool = True
    kind: Literal["computed"] = "computed"

    @property
    def facts(self) -> tuple[str, ...]:
        return (self.result, *self.terms)

    @property
    def name(self) -> str:
        operator = " * " if self.is_product else " + "
        return f"{self.result} = {operator.join(map(self._format_term, self.terms))}"

    def evaluate_formula(self, columns: EncodedColumns) -> np.ndarray:
        """Return the formula's value on each row, or NaN where an input is missing."""
        term_values = []
        for name, coefficient in self.terms.items():
            if isinstance(coefficient, tuple):
                codes = np.nan_to_num(columns[name], nan=-1).astype(int)
                term_values.append(np.array([*coefficient, np.nan])[codes])
            elif self.is_product:
                term_values.append(columns[name] ** coefficient)
            else:
                term_values.append(coefficient * columns[name])
        return np.prod(term_values, axis=0) if self.is_product else np.sum(term_values, axis=0)

    def compute_residual(self, columns: EncodedColumns) -> np.ndarray:
        observed = columns[self.result]
        with np.errstate(all="ignore"):
            expected = self.evaluate_formula(columns)
            return np.log(observed / expected) if self.is_product else observed - expected

    def is_satisfied(self, columns: EncodedColumns, schema: Schema) -> np.ndarray:
        residual = self.compute_residual(columns)
        return ~((residual < self.low) | (residual > self.high))

    def propagate_change(
        self, original: EncodedColumns, modified: EncodedColumns, schema: Schema
    ) -> PropagatedChanges:
        residual = self.compute_residual(original)
        residual = np.where(np.isfinite(residual), residual, (self.low + self.high) / 2)
        with np.errstate(all="ignore"):
            old_value = self.evaluate_formula(original)
            new_value = self.evaluate_formula(modified)
        result = new_value * np.exp(residual) if self.is_product else new_value + residual
        is_changed = ~is_equal_or_both_nan(old_value, new_value)
        is_defined = np.isfinite(result) & ~np.isnan(original[self.result])
        yield self.result, is_changed & is_defined, result

    def _format_term(self, name: str) -> str:
        coefficient = self.terms[name]
        if isinstance(coefficient, tuple):
            return f"amount({name})"
        if coefficient == 1:
            return name
        return f"{name}^{coefficient:g}" if self.is_product else f"{coefficient:.3g} {name}"


Constraint = (
    OneHotConstraint
    | ImplicationConstraint
    | EquivalenceConstraint
    | OrderConstraint
    | FormulaConstraint
)


def _format_value(value: Scalar) -> str:
    if value is None:
        return "missing"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
