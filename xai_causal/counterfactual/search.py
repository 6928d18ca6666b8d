"""The recourse search for one row: a best-first local search over plans.

A plan holds one action index per feature. The first round evaluates single actions. Each later
round replaces one action in the most promising plans, assuming that the gains of single actions add
up, and tries every nearer value in the best valid plans. It ends when a round improves nothing.

The search is a generator that yields the plans to evaluate and receives their evaluations. Many
rows can therefore share each model call, while their results stay independent.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from xai_causal.counterfactual.actions import RowActions

MAX_INITIAL_ACTIONS = 200  # evaluated as single-action plans
BEAM_WIDTH = 24
MAX_EXPANSIONS = 48  # evaluated per round
REFINEMENT_STRIDE = 4
MAX_EXTRA_ROUNDS = 3  # beyond one per column of the largest plan
MIN_RELATIVE_IMPROVEMENT = 0.1  # with less in prospect, the valid plans are only refined

SIDE_EFFECT_COST = 0.02  # breaks near ties in favor of fewer side effects
INFEASIBILITY_FACTOR = 1.5  # on the priority of a plan that a further action may make feasible
UNSOLVED_COST_PER_GAIN = 100.0  # until a plan is valid, progress matters far more than cost
MAIN_EFFECT_WEIGHT = 0.02  # of the expected gain, which guides the search on plateaus
MAX_IMPROVEMENT_DISTANCE = 1.0  # the largest ordered change for an open-ended goal
FALLBACK_ROBUSTNESS_FRACTION = 0.8  # of the best robustness, if no plan has the full margin
_PRICE_FACTORS = np.geomspace(1.05, 30, 24)  # on the lowest cost per gain of any action

type SearchGenerator[Result] = Generator[np.ndarray, PlanEvaluations, Result]


class PlanEvaluations(NamedTuple):
    """Each array has one entry per plan."""

    shortfalls: np.ndarray  # the gain still needed for the required margin; negative beyond it
    robustness: np.ndarray  # the achieved fraction of the required margin; -1 if the goal fails
    is_feasible: np.ndarray  # within the bounds, consistent with the constraints, and plausible
    is_changed: np.ndarray  # (plans, features), side effects included


class _PlanPool(NamedTuple):
    """The evaluated plans. The first is the empty plan."""

    plans: np.ndarray
    is_set: np.ndarray  # (plans, features)
    costs: np.ndarray
    shortfalls: np.ndarray
    robustness: np.ndarray
    is_feasible: np.ndarray
    is_changed: np.ndarray


class PlanSearch:
    """The state of one row's search."""

    _pool: _PlanPool

    def __init__(self, actions: RowActions, result_count: int, max_columns: int) -> None:
        self._actions = actions
        self._feature_indices = actions.grid.feature_indices
        self._empty_plan = np.arange(actions.grid.feature_count)
        self._result_count = result_count
        self._max_columns = max_columns
        self._seen_hashes: set[int] = set()

    def find_plans(self) -> SearchGenerator[np.ndarray]:
        """Return plans that reach the goal, of actionable features only if there are any.

        If no plan has the required margin, the most robust plans are returned.
        """
        for action_mask in self._list_action_masks(self._actions.is_allowed):
            initial_actions = yield from self._evaluate_single_actions(action_mask)
            selected = yield from self._improve_plans(1.0, initial_actions)
            best_robustness = self._pool.robustness[self._pool.is_feasible].max(initial=-1)
            if not selected and best_robustness >= 0:
                min_robustness = FALLBACK_ROBUSTNESS_FRACTION * best_robustness
                selected = yield from self._improve_plans(min_robustness, None)
            if selected:
                return self._pool.plans[selected]
        return np.empty((0, len(self._empty_plan)), int)

    def find_improvements(self) -> SearchGenerator[np.ndarray]:
        """For an open-ended goal, return each feature's best small change, by gain per cost."""
        actions = self._actions
        is_improving = actions.is_allowed & (actions.expected_gains > 0)
        # Each feature's smallest improving step is a candidate, whatever its distance.
        min_distances = np.full(len(self._empty_plan), np.inf)
        np.minimum.at(
            min_distances, self._feature_indices[is_improving], actions.distances[is_improving]
        )
        max_distances = np.maximum(min_distances, MAX_IMPROVEMENT_DISTANCE)[self._feature_indices]
        is_near = (actions.distances <= max_distances) | (actions.directions == 0)

        for action_mask in self._list_action_masks(is_improving & is_near):
            yield from self._evaluate_single_actions(action_mask)
            pool = self._pool
            if selected := self._select_diverse_plans(0, pool.shortfalls / pool.costs.clip(1e-9)):
                return pool.plans[selected]
        return np.empty((0, len(self._empty_plan)), int)

    def _list_action_masks(self, action_mask: np.ndarray) -> list[np.ndarray]:
        """Return the actionable subset of `action_mask` and then all of it, if they differ."""
        actionable_mask = action_mask & self._actions.grid.is_actionable
        if actionable_mask.any() and (actionable_mask != action_mask).any():
            return [actionable_mask, action_mask]
        return [action_mask] if action_mask.any() else []

    def _evaluate_single_actions(self, action_mask: np.ndarray) -> SearchGenerator[np.ndarray]:
        """Start a new pool with the most promising actions, coarse ones first, and return them."""
        actions = self._actions
        candidates = np.flatnonzero(action_mask)
        optimistic_gains = (actions.expected_gains + actions.grid.effect_stds)[candidates]
        priorities = optimistic_gains / (1 + actions.costs[candidates])
        order = np.lexsort((-priorities, ~actions.is_coarse[candidates]))
        initial_actions = candidates[order[:MAX_INITIAL_ACTIONS]]
        # Action 0 keeps a feature as it is, so the first plan is empty.
        plans = self._replace_actions(
            np.tile(self._empty_plan, (len(initial_actions) + 1, 1)), np.append(0, initial_actions)
        )
        self._seen_hashes = set(actions.grid.hashes[initial_actions].tolist()) | {0}
        self._pool = yield from self._evaluate_plans(plans)
        return initial_actions

    def _evaluate_plans(self, plans: np.ndarray) -> SearchGenerator[_PlanPool]:
        shortfalls, robustness, is_feasible, is_changed = yield plans
        is_set = plans != self._empty_plan
        side_effect_counts = (is_changed & ~is_set).sum(axis=1)
        costs = self._actions.costs[plans].sum(axis=1) + SIDE_EFFECT_COST * side_effect_counts
        is_feasible = is_feasible & is_set.any(axis=1)
        return _PlanPool(plans, is_set, costs, shortfalls, robustness, is_feasible, is_changed)

    def _improve_plans(
        self, min_robustness: float, initial_actions: np.ndarray | None
    ) -> SearchGenerator[list[int]]:
        """Return the pool indices of the best plans. Without `initial_actions`, only refine."""
        estimates = None if initial_actions is None else self._estimate_gains(initial_actions)
        selected = self._select_diverse_plans(min_robustness, self._pool.costs)
        is_expanding = True
        for round_index in range(self._max_columns + MAX_EXTRA_ROUNDS):
            proposals = [self._list_refinements(self._pool.plans[selected])]
            if estimates and is_expanding:
                proposals.append(self._list_expansions(selected, *estimates))
            if estimates and not round_index:
                proposals.append(self._list_efficient_plans(*estimates))
            is_stalled = round_index or not sum(map(len, proposals))
            if initial_actions is not None and not selected and is_stalled:
                proposals.append(self._list_explorations(initial_actions))
            plans = np.concatenate(proposals)
            if not len(plans):
                break
            evaluated = yield from self._evaluate_plans(plans)
            self._pool = _PlanPool._make(
                map(np.concatenate, zip(self._pool, evaluated, strict=True))
            )
            previous = selected
            selected = self._select_diverse_plans(min_robustness, self._pool.costs)
            if previous and len(selected) <= len(previous):
                lacks_results = len(selected) < self._result_count and not round_index
                is_expanding = lacks_results or self._promises_improvement(
                    evaluated, self._pool.costs[previous[0]]
                )
        return selected

    def _promises_improvement(self, evaluated: _PlanPool, best_cost: float) -> bool:
        """Return whether a new plan, extended at its own cost per gain, would beat `best_cost`."""
        needed_gain = self._pool.shortfalls[0]
        gains = np.minimum(needed_gain - evaluated.shortfalls, needed_gain)
        is_cheaper = (
            evaluated.costs * needed_gain < (1 - MIN_RELATIVE_IMPROVEMENT) * best_cost * gains
        )
        return bool((is_cheaper & evaluated.is_feasible).any())

    def _estimate_gains(self, initial_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the efficient actions, and every action's estimated gain.

        An action is efficient if it gains more than all cheaper actions of its feature.
        """
        pool = self._pool
        expected_gains = self._actions.expected_gains
        gains = np.zeros(len(expected_gains))
        gains[initial_actions] = pool.shortfalls[0] - pool.shortfalls[1:]
        is_unevaluated = self._actions.is_allowed.copy()
        is_unevaluated[initial_actions] = False
        # A value between two evaluated values takes its gain from them.
        evaluated = np.sort(initial_actions)
        gains[is_unevaluated] = np.interp(
            np.flatnonzero(is_unevaluated), evaluated, gains[evaluated]
        )
        gains += MAIN_EFFECT_WEIGHT * expected_gains

        groups = 2 * self._feature_indices[initial_actions] + pool.is_feasible[1:]
        order = np.lexsort((self._actions.costs[initial_actions], groups))
        ordered_gains = gains[initial_actions[order]]
        # The offsets make one running maximum restart in each group.
        keys = ordered_gains / (3 * np.abs(ordered_gains).max() + 1e-300) + groups[order]
        is_efficient = np.append(True, keys[1:] > np.maximum.accumulate(keys)[:-1])
        return initial_actions[order[is_efficient & (ordered_gains > 0)]], gains

    def _list_efficient_plans(self, efficient_actions: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Return the plans that maximize `price * gain - cost` at several prices.

        They solve the Lagrangian relaxation of the additive problem, with any number of features.
        """
        if not len(efficient_actions):
            return self._pool.plans[:0]
        costs = self._actions.costs[efficient_actions]
        action_gains = gains[efficient_actions]
        prices = (costs / action_gains).min() * _PRICE_FACTORS
        profits = prices[:, None] * action_gains - costs  # (prices, efficient actions)
        features = self._feature_indices[efficient_actions]
        is_first = np.append(True, features[1:] != features[:-1])
        best_profits = np.maximum.reduceat(profits, np.flatnonzero(is_first), axis=1)
        is_best = (profits > 0) & (profits == best_profits[:, is_first.cumsum() - 1])
        price_indices, positions = np.nonzero(is_best)
        plans = np.tile(self._empty_plan, (len(prices), 1))
        plans[price_indices, features[positions]] = efficient_actions[positions]
        plans = plans[(plans != self._empty_plan).sum(axis=1) <= self._max_columns]
        return self._register_new_plans(plans, len(plans))

    def _list_expansions(
        self, selected: list[int], efficient_actions: np.ndarray, gains: np.ndarray
    ) -> np.ndarray:
        """Return the new plans with the lowest estimated cost of reaching the goal."""
        pool = self._pool
        action_costs = self._actions.costs
        needed_gain = max(float(pool.shortfalls[0]), 1e-12)
        reference_cost = pool.costs[selected[-1]] if selected else UNSOLVED_COST_PER_GAIN
        cost_per_gain = reference_cost / needed_gain
        beam, beam_shortfalls = self._select_beam(selected, cost_per_gain)

        # The arrays below have shape (beam, efficient actions).
        features = self._feature_indices[efficient_actions]
        replaced = pool.plans[beam][:, features]
        is_added = replaced == features
        costs = pool.costs[beam, None] + action_costs[efficient_actions] - action_costs[replaced]
        shortfalls = beam_shortfalls[:, None] - gains[efficient_actions] + gains[replaced]
        sizes = pool.is_set[beam].sum(axis=1)[:, None] + is_added
        is_promising = (sizes <= self._max_columns) & (replaced != efficient_actions)
        if len(selected) == self._result_count:
            is_promising &= costs < reference_cost
        for index in selected:
            is_set = pool.is_set[index]
            overlaps = (pool.is_set[beam] & is_set).sum(axis=1)[:, None] + (
                is_added & is_set[features]
            )
            is_similar = _is_similar(overlaps, is_set.sum())
            is_promising &= ~is_similar | (costs < pool.costs[index])

        beam_indices, action_indices = np.nonzero(is_promising)
        priorities = (costs + cost_per_gain * np.maximum(shortfalls, 0))[is_promising]
        best = np.argsort(priorities, kind="stable")[: 4 * MAX_EXPANSIONS]
        plans = self._replace_actions(
            pool.plans[beam[beam_indices[best]]], efficient_actions[action_indices[best]]
        )
        return self._register_new_plans(plans, MAX_EXPANSIONS)

    def _list_explorations(self, action_indices: np.ndarray) -> np.ndarray:
        """Return the plan that is nearest to the goal with each action added, whatever its gain.

        This finds the actions that help only in combination, or that change only the label.
        """
        pool = self._pool
        sizes = pool.is_set.sum(axis=1)
        candidates = np.flatnonzero(pool.is_feasible & (sizes < self._max_columns))
        if not len(candidates):
            return pool.plans[:0]
        nearest = candidates[pool.shortfalls[candidates].argmin()]
        plans = np.tile(pool.plans[nearest], (len(action_indices), 1))
        return self._register_new_plans(self._replace_actions(plans, action_indices), len(plans))

    def _select_beam(
        self, selected: list[int], cost_per_gain: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pool indices of the plans to expand, and their estimated shortfalls."""
        pool = self._pool
        expected_gains = self._actions.expected_gains[pool.plans].sum(axis=1)
        shortfalls = pool.shortfalls - MAIN_EFFECT_WEIGHT * expected_gains
        priorities = pool.costs + cost_per_gain * np.maximum(shortfalls, 0)
        priorities[~pool.is_feasible] *= INFEASIBILITY_FACTOR
        is_open = (pool.robustness < 1) | ~pool.is_feasible
        is_open &= shortfalls < shortfalls[0]
        if len(selected) == self._result_count:
            is_open &= pool.costs < pool.costs[selected[-1]]
        candidates = np.flatnonzero(is_open)
        candidates = candidates[np.argsort(priorities[candidates], kind="stable")]
        # Half of the beam avoids the selected plans' features, so that alternatives are found.
        is_used = pool.is_set[selected].any(axis=0)
        is_alternative = ~(pool.is_set[candidates] & is_used).any(axis=1)
        is_alternative &= is_alternative.cumsum() <= BEAM_WIDTH // 2
        beam = np.append(candidates[is_alternative], candidates[~is_alternative])[:BEAM_WIDTH]
        return beam, shortfalls[beam]

    def _list_refinements(self, plans: np.ndarray) -> np.ndarray:
        """Return the new plans that drop one action of a plan, or move it toward the row."""
        actions = self._actions
        current = plans[:, self._feature_indices]  # (plans, actions)
        is_nearer = actions.is_allowed & (actions.directions == actions.directions[current])
        is_nearer[:, : len(self._empty_plan)] = True
        is_nearer &= actions.costs < actions.costs[current]
        plan_indices, action_indices = np.nonzero(is_nearer)
        # On a fine grid, a later round tries the values between these.
        steps = np.abs(action_indices - current[plan_indices, action_indices])
        is_tried = (steps <= REFINEMENT_STRIDE) | (action_indices % REFINEMENT_STRIDE == 0)
        is_tried |= actions.is_coarse[action_indices]
        plan_indices = plan_indices[is_tried]
        action_indices = action_indices[is_tried]
        refinements = self._replace_actions(plans[plan_indices], action_indices)
        return self._register_new_plans(refinements, len(refinements))

    def _replace_actions(self, plans: np.ndarray, action_indices: np.ndarray) -> np.ndarray:
        """Write one action into each of `plans`, in place, and return them."""
        plans[np.arange(len(plans)), self._feature_indices[action_indices]] = action_indices
        return plans

    def _register_new_plans(self, plans: np.ndarray, max_count: int) -> np.ndarray:
        """Return the first `max_count` plans that were never proposed, and mark them as seen."""
        indices: list[int] = []
        for index, plan_hash in enumerate(self._actions.grid.hashes[plans].sum(axis=1).tolist()):
            if plan_hash not in self._seen_hashes:
                self._seen_hashes.add(plan_hash)
                indices.append(index)
                if len(indices) == max_count:
                    break
        return plans[indices]

    def _select_diverse_plans(self, min_robustness: float, sort_keys: np.ndarray) -> list[int]:
        """Return the pool indices of the best valid plans, none of them similar to a better one."""
        pool = self._pool
        candidates = np.flatnonzero(pool.is_feasible & (pool.robustness >= min_robustness))
        candidates = candidates[np.argsort(sort_keys[candidates], kind="stable")]
        selected: list[int] = []
        while len(candidates):
            best = int(candidates[0])
            selected.append(best)
            if len(selected) == self._result_count:
                break
            is_set = pool.is_set[candidates]
            is_similar = _is_similar((is_set & is_set[0]).sum(axis=1), is_set[0].sum())
            is_similar |= (pool.is_changed[candidates] == pool.is_changed[best]).all(axis=1)
            candidates = candidates[~is_similar]
        return selected


def _is_similar(overlaps: np.ndarray, better_size: np.integer) -> np.ndarray:
    """Return whether plans set most of the `better_size` features of a better plan."""
    return 2 * overlaps > better_size
