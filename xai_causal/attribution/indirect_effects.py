"""Indirect (path-specific) effects of causes, and effects of protected features through proxies.

In reverse topological order, each feature's total effect is regressed on its parents, and each
parent is credited with its term. A feature's direct effect plus its indirect effects estimates
E[f | do(feature = value)] - E[f].
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import MainEffects, ShapleyProblem
from xai_causal.effects.regression import (
    ParentRegression,
    SplineRegression,
    build_spline_regression,
    predict_additive,
)
from xai_causal.effects.splines import BASIS_SIZE, evaluate_basis, evaluate_splines

MAX_PATHS_PER_FEATURE = 6  # limits the listed paths only; the effects of edges include all paths

type CausalPath = tuple[str, ...]


class SplineEstimate(NamedTuple):
    coefficients: np.ndarray  # (basis, outputs)
    errors: np.ndarray  # (basis, outputs), standard errors


type EstimatesByPath = dict[CausalPath, SplineEstimate]


@dataclass(frozen=True)
class PathEffects:
    """The effect along each path, as a spline of the path's first feature."""

    paths: tuple[CausalPath, ...]
    source_indices: np.ndarray  # (paths,), the index of each path's first feature
    spline_coefficients: np.ndarray  # (paths, basis, outputs)
    errors: np.ndarray  # (paths, basis, outputs), standard errors

    def evaluate_effects(self, knot_coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the effects and their standard errors, both (rows, paths, outputs)."""
        source_coordinates = knot_coordinates[:, self.source_indices]
        effects = evaluate_splines(self.spline_coefficients, source_coordinates)
        return effects, evaluate_splines(self.errors, source_coordinates)


@dataclass(frozen=True)
class IndirectEffects:
    edges: PathEffects  # the total effect through each active edge
    paths: PathEffects  # the strongest paths from a cause to a feature that the model reads
    proxies: PathEffects  # from a protected feature to a feature that the model reads
    confirmed_paths: frozenset[CausalPath]  # the paths whose edges are all confirmed


def estimate_indirect_effects(
    problem: ShapleyProblem,
    main_effects: MainEffects,
    parent_regressions: Mapping[str, ParentRegression],
    knot_coordinates: Mapping[str, np.ndarray],
    protected: Sequence[str],
) -> IndirectEffects:
    """Return the indirect effects. `knot_coordinates` has all features of the training sample."""
    direct_effects = dict(zip(problem.features, main_effects.spline_coefficients, strict=True))
    background = problem.feature_groups.to_feature_frame(problem.background)
    estimator = _TermEstimator(problem, background, knot_coordinates)
    edges, paths = _estimate_path_effects(estimator, direct_effects, parent_regressions)
    proxies = _estimate_proxy_effects(estimator, direct_effects, protected)
    confirmed_paths = frozenset(
        path
        for path in paths
        if all(
            parent in parent_regressions[child].confirmed_parents
            for parent, child in pairwise(path)
        )
    )
    features = list(knot_coordinates)
    output_count = len(problem.baseline)
    return IndirectEffects(
        edges=_build_path_effects(edges, features, output_count),
        paths=_build_path_effects(paths, features, output_count),
        proxies=_build_path_effects(proxies, features, output_count),
        confirmed_paths=confirmed_paths,
    )


@dataclass(frozen=True, eq=False)
class _TermEstimator:
    problem: ShapleyProblem
    background: pd.DataFrame  # with one column per feature
    knot_coordinates: Mapping[str, np.ndarray]  # of the training sample

    def estimate_term(
        self, regression: SplineRegression, feature: str, response: np.ndarray
    ) -> SplineEstimate:
        """Return the spline of `feature` in `regression`, centered on the background."""
        feature_index = regression.names.index(feature)
        spline_basis = self.problem.spline_bases[feature]
        background_coordinates = spline_basis.compute_knot_coordinates(self.background[feature])
        basis_means = self.problem.background_weights @ evaluate_basis(background_coordinates)

        coefficients = regression.fit_coefficients(response)
        centered = coefficients[feature_index] - basis_means @ coefficients[feature_index]
        is_observed = evaluate_basis(self.knot_coordinates[feature]).sum(axis=0)[:, None] > 0

        residuals = response - predict_additive(coefficients, regression.knot_coordinates)
        solution = regression.solution_matrix[feature_index]
        unit_errors = np.linalg.norm(solution - basis_means @ solution, axis=1)
        return SplineEstimate(centered * is_observed, np.outer(unit_errors, residuals.std(axis=0)))


def _estimate_path_effects(
    estimator: _TermEstimator,
    direct_effects: Mapping[str, np.ndarray],
    parent_regressions: Mapping[str, ParentRegression],
) -> tuple[EstimatesByPath, EstimatesByPath]:
    """Return the effects through each edge, and those along the strongest paths."""
    features = estimator.knot_coordinates
    zero_effect = np.zeros((BASIS_SIZE, len(estimator.problem.baseline)))
    total_effects = {name: direct_effects.get(name, zero_effect).copy() for name in features}
    outgoing_effects: dict[str, dict[CausalPath, np.ndarray]] = {name: {} for name in features}
    edges: EstimatesByPath = {}
    paths: EstimatesByPath = {}
    for child, parent_regression in reversed(list(parent_regressions.items())):
        child_effects = outgoing_effects[child]
        if child in direct_effects:
            child_effects[child,] = direct_effects[child]
        if not child_effects:
            continue
        regression = parent_regression.regression
        design = evaluate_basis(estimator.knot_coordinates[child])
        effect_stds = {path: (design @ effect).std() for path, effect in child_effects.items()}
        ranked_paths = sorted(effect_stds, key=effect_stds.__getitem__, reverse=True)
        for parent in parent_regression.parents:
            estimate = estimator.estimate_term(regression, parent, design @ total_effects[child])
            edges[parent, child] = estimate
            total_effects[parent] += estimate.coefficients
            for path in ranked_paths[:MAX_PATHS_PER_FEATURE]:
                estimate = estimator.estimate_term(regression, parent, design @ child_effects[path])
                paths[parent, *path] = estimate
                outgoing_effects[parent][parent, *path] = estimate.coefficients
    return edges, paths


def _estimate_proxy_effects(
    estimator: _TermEstimator, direct_effects: Mapping[str, np.ndarray], protected: Sequence[str]
) -> EstimatesByPath:
    """Regress each direct effect on each protected feature alone, regardless of the graph."""
    proxies: EstimatesByPath = {}
    for feature in protected:
        regression = build_spline_regression([feature], estimator.knot_coordinates)
        for proxy, effect in direct_effects.items():
            if proxy != feature:
                response = evaluate_basis(estimator.knot_coordinates[proxy]) @ effect
                proxies[feature, proxy] = estimator.estimate_term(regression, feature, response)
    return proxies


def _build_path_effects(
    estimates: EstimatesByPath, features: list[str], output_count: int
) -> PathEffects:
    stacked = np.array(list(estimates.values()))
    stacked = stacked.reshape(len(estimates), 2, BASIS_SIZE, output_count)
    return PathEffects(
        paths=tuple(estimates),
        source_indices=np.array([features.index(path[0]) for path in estimates], dtype=int),
        spline_coefficients=stacked[:, 0],
        errors=stacked[:, 1],
    )
