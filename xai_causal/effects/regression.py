"""Additive spline regression of a feature on its parents in the causal graph.

Indirect effects and counterfactual propagation share these regressions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from xai_causal.effects.least_squares import solve_normal_equations
from xai_causal.effects.splines import evaluate_basis, evaluate_splines
from xai_causal.graph.marks import DIRECTED_MARKS
from xai_causal.graph.structure import Edge, Graph

# The weight of half a row, which identifies the unobserved knots and each spline's intercept.
RIDGE_PENALTY = 0.5


@dataclass(frozen=True, eq=False)
class SplineRegression:
    """A ridge regression on one spline per feature, solved once for any response."""

    names: Sequence[str]
    knot_coordinates: np.ndarray  # (rows, features)
    solution_matrix: np.ndarray  # (features, basis, rows); maps a response to coefficients

    def select_rows(self, row_mask: np.ndarray) -> SplineRegression:
        """Return the regression on the rows where `row_mask` is true."""
        if row_mask.all():
            return self
        coordinates = dict(zip(self.names, self.knot_coordinates[row_mask].T, strict=True))
        return build_spline_regression(self.names, coordinates)

    def fit_coefficients(self, response: np.ndarray) -> np.ndarray:
        """Return coefficients, (features, basis, outputs). The first spline has the intercept."""
        coefficients = self.solution_matrix @ response
        residuals = response - predict_additive(coefficients, self.knot_coordinates)
        coefficients[0] += residuals.mean(axis=0)
        return coefficients


@dataclass(frozen=True)
class ParentRegression:
    """The regression of one feature on its parents.

    Only `parents` propagate changes. The sources of the other incoming edges may be confounders,
    so `regression` includes them as covariates.
    """

    parents: tuple[str, ...]
    confirmed_parents: frozenset[str]  # the parents whose edge is confirmed
    regression: SplineRegression


def build_spline_regression(
    names: Sequence[str], knot_coordinates: Mapping[str, np.ndarray]
) -> SplineRegression:
    """Solve the normal equations of the regression on the features `names`."""
    coordinates = np.column_stack([knot_coordinates[name] for name in names])
    design = evaluate_basis(coordinates).reshape(len(coordinates), -1)
    design -= design.mean(axis=0)
    solution = solve_normal_equations(design.T @ design, design.T, ridge_penalty=RIDGE_PENALTY)
    return SplineRegression(names, coordinates, np.stack(np.split(solution, len(names))))


def predict_additive(spline_coefficients: np.ndarray, knot_coordinates: np.ndarray) -> np.ndarray:
    """Return the sum of the splines for each row, (rows, outputs)."""
    return evaluate_splines(spline_coefficients, knot_coordinates).sum(axis=1)


def build_parent_regressions(
    graph: Graph, active_edges: Iterable[Edge], knot_coordinates: Mapping[str, np.ndarray]
) -> dict[str, ParentRegression]:
    """Return a regression for each feature with an incoming active edge, in topological order."""
    incoming_edges: dict[str, list[Edge]] = {name: [] for name in knot_coordinates}
    for edge in active_edges:
        if edge.target != graph.target:
            incoming_edges[edge.target].append(edge)
    parents = {name: [edge.source for edge in edges] for name, edges in incoming_edges.items()}

    regressions = {}
    for name in TopologicalSorter(parents).static_order():
        if not parents[name]:
            continue
        sources = [
            edge.source
            for edge in graph.edges
            if edge.target == name and edge.mark in DIRECTED_MARKS
        ]
        predictors = list(dict.fromkeys(sources + parents[name]))
        confirmed_parents = frozenset(
            edge.source for edge in incoming_edges[name] if edge.confirmed
        )
        regressions[name] = ParentRegression(
            parents=tuple(parents[name]),
            confirmed_parents=confirmed_parents,
            regression=build_spline_regression(predictors, knot_coordinates),
        )
    return regressions
