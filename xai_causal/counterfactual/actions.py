"""The candidate actions of recourse. An action sets one feature to one value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.constraints.kinds import FormulaConstraint
from xai_causal.counterfactual.domains import FINE_GRID_SIZE, GRID_SIZE, FeatureDomain
from xai_causal.counterfactual.goal import RecourseGoal
from xai_causal.counterfactual.options import (
    FeatureBounds,
    RecourseConstraints,
    RecourseOptions,
    build_recourse_constraints,
)
from xai_causal.counterfactual.rows import CounterfactualRows
from xai_causal.counterfactual.tables import RecourseTables
from xai_causal.effects.splines import evaluate_splines
from xai_causal.settings import Settings, parse_dataclass

# A distance is in standard deviations of its feature.
MAX_LEVEL_DISTANCE = 1.5  # to a rare level; it falls with the frequency of the new level
LEVEL_STEP_DISTANCE = 1.0  # between neighbors in the setting `level_order`
MISSING_VALUE_DISTANCE = 2.0  # from a missing number to the mean
COLUMN_COST = 0.25  # of setting one more feature, as a distance
ZERO_MARGIN_COLUMN_COST = 0.03  # `margin=0` asks for the smallest change, not the simplest
# The values this many strides beyond the nearest are evaluated first, with both extremes.
COARSE_STEPS = (0, 1, 2, 4, 7, 11, 17, 26)
MAX_CACHED_GRIDS = 32


@dataclass(frozen=True, eq=False)
class ActionGrid:
    """The actions under one set of options. Each array but the last has one entry per action.

    Action `i < feature_count` keeps feature `i` as it is. The rest are sorted by feature and order.
    """

    constraints: RecourseConstraints
    feature_count: int
    slices: Mapping[str, slice]  # the actions that change each feature
    feature_indices: np.ndarray
    encoded_values: np.ndarray
    is_ordered: np.ndarray
    is_extreme: np.ndarray
    strides: np.ndarray  # the number of grid values per step of `COARSE_STEPS`
    is_actionable: np.ndarray
    cost_weights: np.ndarray
    distances_per_unit: np.ndarray  # NaN if the distance does not depend on the row's value
    default_distances: np.ndarray  # from a missing value or another level
    effects: np.ndarray  # (actions, outputs), the total effect at the new value
    effect_stds: np.ndarray  # the residual standard deviation around the main effect
    hashes: np.ndarray  # random integers, whose sum identifies a plan
    spline_coefficients: np.ndarray  # of each feature's total effect


class RowActions(NamedTuple):
    """What depends on the row. Each array is (actions,), or (rows, actions) for a batch."""

    grid: ActionGrid
    is_allowed: np.ndarray
    is_coarse: np.ndarray
    directions: np.ndarray  # 1 for an increase, -1 for a decrease, 0 for an unordered feature
    distances: np.ndarray
    costs: np.ndarray
    expected_gains: np.ndarray  # the gain in goal margin that the main effects predict

    def select_row(self, row_index: int) -> RowActions:
        grid, *arrays = self
        return RowActions(grid, *(array[row_index] for array in arrays))


def get_action_grid(
    tables: RecourseTables, settings: Settings, keywords: Mapping[str, object]
) -> ActionGrid:
    """Validate the `keywords` of one call, and return their grid, from a cache if possible."""
    options = parse_dataclass(RecourseOptions, keywords)
    key = repr(options)
    cached_settings, grid = tables.grid_cache.get(key, (None, None))
    if cached_settings is not settings:
        constraints = build_recourse_constraints(tables.counterfactual_model, settings, options)
        grid = _build_action_grid(tables, constraints)
        if len(tables.grid_cache) >= MAX_CACHED_GRIDS:
            tables.grid_cache.clear()
        tables.grid_cache[key] = (settings, grid)
    return grid


def build_row_actions(
    grid: ActionGrid, rows: CounterfactualRows, knot_coordinates: np.ndarray, goal: RecourseGoal
) -> RowActions:
    """Compute each action's cost and expected gain for each row."""
    old_values = rows.original_values[:, grid.feature_indices]
    is_allowed = old_values != grid.encoded_values
    is_allowed[:, : grid.feature_count] = False
    differences = grid.encoded_values - old_values
    for name, bounds in grid.constraints.bounds.items():
        if actions := grid.slices.get(name):
            new_positions = bounds.compute_positions(grid.encoded_values[actions])
            differences[:, actions] = new_positions - bounds.compute_positions(
                old_values[:, actions]
            )
            is_allowed[:, actions] &= bounds.allows_change(
                old_values[:, actions], grid.encoded_values[actions]
            )
    directions = ((differences > 0).astype(np.int8) - (differences < 0)) * grid.is_ordered
    distances = np.abs(differences) * grid.distances_per_unit
    distances = np.where(np.isnan(distances), grid.default_distances, distances)
    column_cost = ZERO_MARGIN_COLUMN_COST if grid.constraints.options.margin == 0 else COLUMN_COST

    row_indices = np.arange(len(old_values))[:, None]
    old_effects = evaluate_splines(grid.spline_coefficients, knot_coordinates)
    original_outputs = goal.original_outputs[:, None]
    expected_outputs = original_outputs + grid.effects - old_effects[:, grid.feature_indices]
    original_margins = goal.compute_margin(row_indices, original_outputs)
    expected_gains = goal.compute_margin(row_indices, expected_outputs) - original_margins
    expected_gains[:, : grid.feature_count] = 0
    return RowActions(
        grid=grid,
        is_allowed=is_allowed,
        is_coarse=_find_coarse_actions(grid, directions),
        directions=directions,
        distances=distances,
        costs=grid.cost_weights * (column_cost + distances),
        expected_gains=expected_gains,
    )


def _find_coarse_actions(grid: ActionGrid, directions: np.ndarray) -> np.ndarray:
    """Return a mask of every level, and of values that thin out with distance from the row's."""
    indices = np.arange(directions.shape[1])
    is_first = np.ones(directions.shape, dtype=bool)
    is_first[:, 1:] = directions[:, 1:] != directions[:, :-1]
    is_first[:, 1:] |= grid.feature_indices[1:] != grid.feature_indices[:-1]
    is_last = np.ones(directions.shape, dtype=bool)
    is_last[:, :-1] = is_first[:, 1:]
    run_starts = np.maximum.accumulate(indices * is_first, axis=1)
    run_ends = np.minimum.accumulate(np.where(is_last, indices, len(indices))[:, ::-1], axis=1)
    offsets = np.where(directions > 0, indices - run_starts, run_ends[:, ::-1] - indices)
    steps, remainders = np.divmod(offsets, grid.strides)
    is_coarse_step = np.zeros(len(indices) + max(COARSE_STEPS) + 1, dtype=bool)
    is_coarse_step[list(COARSE_STEPS)] = True
    return (is_coarse_step[steps] & (remainders == 0)) | (directions == 0) | grid.is_extreme


def _build_action_grid(tables: RecourseTables, constraints: RecourseConstraints) -> ActionGrid:
    domains = tables.counterfactual_model.domains
    feature_count = len(domains)
    spline_coefficients = _compute_total_effects(tables, constraints)
    candidate_values = _get_candidate_values(tables, constraints)
    value_counts = [len(candidate_values.get(name, ())) for name in domains]
    feature_indices = np.append(range(feature_count), np.repeat(range(feature_count), value_counts))
    action_count = len(feature_indices)

    slices = {}
    encoded_values = np.full(action_count, np.nan)
    is_ordered = np.array([domain.is_ordered for domain in domains.values()])[feature_indices]
    is_extreme = np.zeros(action_count, dtype=bool)
    cost_weights = np.zeros(action_count)
    distances_per_unit = np.full(action_count, np.nan)
    default_distances = np.zeros(action_count)
    effects = np.zeros((action_count, spline_coefficients.shape[-1]))
    start = feature_count
    for name, values in candidate_values.items():
        domain = domains[name]
        actions = slice(start, start + len(values))
        slices[name] = actions
        encoded_values[actions] = values
        is_extreme[[start, actions.stop - 1]] = True
        cost_weights[actions] = constraints.costs.get(name, 1)
        distances_per_unit[actions], default_distances[actions] = _compute_distances(domain, values)
        if constraints.bounds.get(name, FeatureBounds()).ordered_levels:
            is_ordered[actions] = True
            distances_per_unit[actions] = LEVEL_STEP_DISTANCE
        coordinates = domain.get_knot_coordinates(values)[:, None]
        feature_coefficients = spline_coefficients[[feature_indices[start]]]
        effects[actions] = evaluate_splines(feature_coefficients, coordinates)[:, 0]
        start = actions.stop

    hashes = np.random.default_rng(0).integers(2**56, size=action_count)
    hashes[:feature_count] = 0
    is_actionable = np.array([name in constraints.actionable_features for name in domains])
    return ActionGrid(
        constraints=constraints,
        feature_count=feature_count,
        slices=slices,
        feature_indices=feature_indices,
        encoded_values=encoded_values,
        is_ordered=is_ordered,
        is_extreme=is_extreme,
        strides=np.maximum(1, np.array(value_counts) // GRID_SIZE)[feature_indices],
        is_actionable=is_actionable[feature_indices],
        cost_weights=cost_weights,
        distances_per_unit=distances_per_unit,
        default_distances=default_distances,
        effects=effects,
        effect_stds=tables.attributor.main_effects.residual_std.max(axis=1)[feature_indices],
        hashes=hashes,
        spline_coefficients=spline_coefficients,
    )


def _compute_distances(domain: FeatureDomain, new_values: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the distance per unit, or NaN for levels, and each value's default distance."""
    values = domain.candidate_values
    frequencies = domain.candidate_counts / domain.candidate_counts.sum()
    if not domain.is_ordered or len(values) <= 2:
        return np.nan, MAX_LEVEL_DISTANCE - np.interp(new_values, values, frequencies)
    magnitude = np.abs(values).max()  # scaling first prevents overflow in squares
    mean = frequencies @ values
    std = magnitude * np.sqrt(frequencies @ (values / magnitude - mean / magnitude) ** 2)
    return 1 / std, MISSING_VALUE_DISTANCE + np.abs(new_values - mean) / std


def _compute_total_effects(tables: RecourseTables, constraints: RecourseConstraints) -> np.ndarray:
    """Return the spline coefficients of each feature's main effect plus its side effects'."""
    model = tables.counterfactual_model
    main_coefficients = tables.attributor.main_effects.spline_coefficients
    if not constraints.options.propagate:
        return main_coefficients
    coefficients = main_coefficients.copy()
    edges = model.causal_model.indirect_effects.edges
    np.add.at(coefficients, edges.source_indices, edges.spline_coefficients)
    names = list(model.domains)
    for link in model.links:
        knots = np.array(model.sample.spline_bases[link.source].knots, dtype=float)
        coordinates = model.domains[link.target].get_knot_coordinates(link.map_values(knots))
        target_coefficients = main_coefficients[[names.index(link.target)]]
        effects = evaluate_splines(target_coefficients, coordinates[:, None])[:, 0]
        coefficients[names.index(link.source), : len(knots)] += effects
    return coefficients


def _get_candidate_values(
    tables: RecourseTables, constraints: RecourseConstraints
) -> dict[str, np.ndarray]:
    """Return the encoded values to propose for each feature that can affect the prediction."""
    relevant_features = _find_relevant_features(tables, constraints)
    grid_size = FINE_GRID_SIZE if constraints.options.margin == 0 else GRID_SIZE
    candidate_values = {}
    for name, domain in tables.counterfactual_model.domains.items():
        if name not in relevant_features:
            continue
        bounds = constraints.bounds.get(name, FeatureBounds())
        if bounds.ordered_levels:
            values = np.array(bounds.ordered_levels)
            values = values[np.isin(values, bounds.allowed_values or domain.proposable)]
        elif bounds.allowed_values is None:
            values = domain.build_grid(bounds.low, bounds.high, grid_size)
        else:
            values = np.unique(bounds.allowed_values)
        if len(values):
            candidate_values[name] = values
    return candidate_values


def _find_relevant_features(tables: RecourseTables, constraints: RecourseConstraints) -> set[str]:
    """Return the mutable model inputs and their mutable ancestors, except formula results."""
    model = tables.counterfactual_model
    rules = model.causal_model.rules
    usable = {name for name, column in model.space.schema.items() if column.is_usable}
    mutable = usable - constraints.fixed_features
    relevant = mutable.intersection(tables.attributor.problem.features)
    equivalent_pairs = [rule.facts for rule in rules if rule.kind == "same"]
    edges = [
        (parent, name)
        for name, parent_model in model.causal_model.parent_models.items()
        for parent in parent_model.parents
    ]
    for first, second in equivalent_pairs:
        edges += [(first, second), (second, first)]
    edges += [(link.source, link.target) for link in model.links]
    while constraints.options.propagate:
        parents = {parent for parent, child in edges if child in relevant} & mutable
        if parents <= relevant:
            break
        relevant |= parents

    # Only one of two equivalent features is kept, or every counterfactual would appear twice.
    actionable = constraints.actionable_features
    for first, second in equivalent_pairs:
        prefers_second = second in actionable and first not in actionable
        relevant.discard(first if prefers_second else second)
    for link in model.links if constraints.options.propagate else ():
        prefers_target = link.target in actionable and link.source not in actionable
        if link.source in relevant and not prefers_target:
            relevant.discard(link.target)
    return relevant - {rule.result for rule in rules if isinstance(rule, FormulaConstraint)}
