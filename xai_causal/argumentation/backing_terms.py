"""The regression terms of the backing tests: additive, cyclic and pairwise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xai_causal.effects.association import RIDGE_PENALTY, normalize_columns
from xai_causal.effects.least_squares import fit_least_squares
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import (
    BASIS_SIZE,
    MAX_HINGE_TERMS,
    build_centered_terms,
    evaluate_splines,
)

MIN_TERM_SUPPORT = 5  # a term that differs on fewer rows breaks the chi-squared approximation
CANDIDATE_FEATURE_COUNT = 10  # the features whose effects in the model are the least additive
MAX_COMPONENT_COUNT = 12
FINE_BIN_COUNT = 24
# The period in days and the bin count, for the hour, the weekday and the month.
CALENDAR_CYCLES = ((1.0, 24), (7.0, 7), (365.2425, 12))


class Component(NamedTuple):
    """A part of the model beyond its main effects: a cycle of one feature, or an interaction."""

    features: tuple[str, ...]
    terms: np.ndarray  # (rows, terms)
    effect: np.ndarray  # (rows, outputs): the projection of the model's output on `terms`


@dataclass(frozen=True, eq=False)
class TermBuilder:
    """Builds terms, each (rows, terms), for the rows of `sample`."""

    sample: TrainingSample
    splines: Mapping[str, np.ndarray]  # each feature's centered terms, (basis, terms)

    def evaluate_spline(self, name: str, coefficients: np.ndarray) -> np.ndarray:
        """Return splines of one feature, (basis, splines), at each row."""
        coordinates = self.sample.knot_coordinates[name][:, None]
        return evaluate_splines(coefficients[None], coordinates)[:, 0]

    def build_test_terms(self, name: str) -> np.ndarray:
        """Return the hinge functions of the feature's rank, or the dummies of its levels."""
        return _drop_rare_terms(self.evaluate_spline(name, self.splines[name]))

    def build_covariate_terms(self, name: str) -> np.ndarray:
        """Return all terms and the value itself, so that a linear effect is removed exactly."""
        coefficients = self.splines[name]
        knots = self.sample.spline_bases[name].knots
        if len(knots) > MAX_HINGE_TERMS + 1:
            values = np.pad(np.array(knots) - knots[0], (0, BASIS_SIZE - len(knots)))
            coefficients = np.column_stack([coefficients, values])
        return self.evaluate_spline(name, coefficients)

    def find_components(self, names: Sequence[str], residuals: np.ndarray) -> list[Component]:
        """Return the cycles and pairs of `names` that explain most of the model's `residuals`."""
        strongest: list[Component] = []
        for features, terms in self._iter_candidate_terms(names):
            terms = normalize_columns(terms)
            if terms.shape[1]:
                slopes = fit_least_squares(terms, residuals, ridge_penalty=RIDGE_PENALTY)
                strongest.append(Component(features, terms, terms @ slopes))
                strongest.sort(key=lambda component: -np.linalg.norm(component.effect))
                del strongest[MAX_COMPONENT_COUNT:]
        return strongest

    def _iter_candidate_terms(
        self, names: Sequence[str]
    ) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
        for name in names:
            yield from (((name,), terms) for terms in self._iter_cyclic_terms(name))
        factors = {name: self.build_test_terms(name)[:, :MAX_HINGE_TERMS] for name in names}
        for first, second in combinations(names, 2):
            products = factors[first][:, :, None] * factors[second][:, None, :]
            yield (first, second), products.reshape(len(products), -1)

    def _iter_cyclic_terms(self, name: str) -> Iterator[np.ndarray]:
        """Yield the dummies of narrow bins and, for a date, of each calendar cycle."""
        column = self.sample.space.schema[name]
        if not column.is_ordered or column.levels:
            return
        values = column.to_float_array(self.sample.feature_table[name])
        is_present = np.isfinite(values)
        if not is_present.any():
            return
        values = np.where(is_present, values, 0)
        cuts = np.quantile(values[is_present], np.linspace(0, 1, FINE_BIN_COUNT + 1)[1:-1])
        binnings = [cuts.searchsorted(values)]
        if column.kind == "date":
            binnings += [
                np.floor(values / period * bin_count + 1e-6) % bin_count
                for period, bin_count in CALENDAR_CYCLES
            ]
        for bins in binnings:
            dummies = (bins[:, None] == np.unique(bins)[1:]) & is_present[:, None]
            yield _drop_rare_terms(dummies.astype(float))


def create_term_builder(sample: TrainingSample) -> TermBuilder:
    """Return a builder for the usable features of `sample`."""
    splines = {
        name: build_centered_terms(sample.spline_bases[name], sample.knot_coordinates[name])
        for name, column in sample.space.schema.items()
        if column.is_usable
    }
    return TermBuilder(sample, splines)


def _drop_rare_terms(terms: np.ndarray) -> np.ndarray:
    min_counts = (terms == terms.min(axis=0)).sum(axis=0)
    max_counts = (terms == terms.max(axis=0)).sum(axis=0)
    return terms[:, len(terms) - np.maximum(min_counts, max_counts) >= MIN_TERM_SUPPORT]
