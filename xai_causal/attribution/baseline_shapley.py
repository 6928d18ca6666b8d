"""Baseline Shapley values, which split the difference between the outputs of two rows.

The value of a coalition is the model's output for the first row with the coalition's features
taken from the second (Sundararajan and Najmi, 2020). Only features that differ are players.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.masker import FrameMasker
from xai_causal.models.predictor import ROWS_PER_CALL

MAX_EXACT_PLAYERS = 12  # 4,096 coalitions
DEFAULT_PAIR_COUNT = 128

# Maps masks, (..., players), to the values of those coalitions, (..., outputs).
type CoalitionFunction = Callable[[np.ndarray], np.ndarray]


def compute_baseline_shapley(
    problem: ShapleyProblem,
    before: pd.DataFrame,
    after: pd.DataFrame,
    is_changed: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and their standard errors, each (features of the model, outputs).

    `before` and `after` are conformed one-row frames, and `is_changed` masks `problem.features`.
    """
    values = np.zeros((len(is_changed), len(problem.baseline)))
    errors = np.zeros_like(values)
    player_count = int(is_changed.sum())
    if not player_count:
        return values, errors
    masker = FrameMasker(problem, foreground=after, background=before)
    row_index = np.zeros(1, dtype=int)

    def evaluate_coalitions(player_masks: np.ndarray) -> np.ndarray:
        masks = np.zeros((*player_masks.shape[:-1], len(is_changed)), dtype=bool)
        masks[..., is_changed] = player_masks
        return masker.compute_outputs(row_index, row_index, masks)

    if player_count <= MAX_EXACT_PLAYERS:
        values[is_changed] = _enumerate_coalitions(evaluate_coalitions, player_count)
        return values, errors
    pair_count = max(DEFAULT_PAIR_COUNT, problem.permutation_pair_count or 0)
    samples = _sample_permutation_pairs(evaluate_coalitions, player_count, pair_count, rng)
    values[is_changed] = samples.mean(axis=0)
    errors[is_changed] = samples.std(axis=0, ddof=1) / math.sqrt(pair_count)
    return values, errors


def _enumerate_coalitions(evaluate_coalitions: CoalitionFunction, player_count: int) -> np.ndarray:
    """Return the exact Shapley values, (players, outputs)."""
    bitmasks = np.arange(2**player_count)
    player_bits = 1 << np.arange(player_count)
    masks = (bitmasks[:, None] & player_bits) > 0
    coalition_values = evaluate_coalitions(masks)
    weight_by_size = np.array(
        [1 / (player_count * math.comb(player_count - 1, size)) for size in range(player_count)]
    )
    values = []
    for player_bit in player_bits:
        without_player = bitmasks[bitmasks & player_bit == 0]
        gains = coalition_values[without_player | player_bit] - coalition_values[without_player]
        values.append(weight_by_size[np.bitwise_count(without_player)] @ gains)
    return np.array(values)


def _sample_permutation_pairs(
    evaluate_coalitions: CoalitionFunction,
    player_count: int,
    pair_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the marginal contributions of antithetic pairs, (pairs, players, outputs)."""
    ranks = rng.permuted(np.tile(np.arange(player_count), (pair_count, 1)), axis=1)
    sizes = np.arange(player_count + 1)[:, None]
    pairs_per_call = max(1, ROWS_PER_CALL // (2 * len(sizes)))
    samples = []
    for start in range(0, pair_count, pairs_per_call):
        forward_ranks = ranks[start : start + pairs_per_call]
        paired_ranks = np.stack([forward_ranks, player_count - 1 - forward_ranks])
        coalition_values = evaluate_coalitions(paired_ranks[:, :, None, :] < sizes)
        gains_by_rank = np.diff(coalition_values, axis=2)  # (2, pairs, ranks, outputs)
        gains = np.take_along_axis(gains_by_rank, paired_ranks[..., None], axis=2)
        samples.append(gains.mean(axis=0))
    return np.concatenate(samples)
