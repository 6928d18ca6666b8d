"""Reference Shapley values, from antithetic permutation sampling over all reference rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# Permutation pairs times columns for each explained row. The relative error is about 1%.
STEP_BUDGET = 250_000
MAX_PERMUTATION_PAIRS = 20_000
CHUNK_ELEMENTS = 2_000_000

type ScoreFunction = Callable[[pd.DataFrame], np.ndarray]


def compute_true_shapley_values(
    score: ScoreFunction, reference: pd.DataFrame, rows: pd.DataFrame
) -> np.ndarray:
    """Return the interventional Shapley values of `rows`, with shape (rows, columns)."""
    return np.array(
        [_explain_row(score, reference, rows[index : index + 1]) for index in range(len(rows))]
    )


def compute_relative_error(values: np.ndarray, expected: np.ndarray) -> float:
    """Return the L2 distance of `values` from `expected`, relative to the norm of `expected`."""
    return float(np.linalg.norm(values - expected) / np.linalg.norm(expected))


def gather_masked_rows(pool: pd.DataFrame, source_indices: np.ndarray) -> pd.DataFrame:
    """Return a frame whose cell (i, j) is the cell (`source_indices[i, j]`, j) of `pool`."""
    return pd.DataFrame(
        {name: pool[name].array.take(source_indices[:, index]) for index, name in enumerate(pool)}
    )


def _explain_row(score: ScoreFunction, reference: pd.DataFrame, row: pd.DataFrame) -> np.ndarray:
    rng = np.random.default_rng(0)
    column_count = reference.shape[1]
    pair_budget = min(MAX_PERMUTATION_PAIRS, STEP_BUDGET // column_count)
    repeat_count = max(1, pair_budget // len(reference))
    pool = pd.concat([row, reference], ignore_index=True)[list(reference)]  # `row` has index 0
    reference_indices = np.tile(np.arange(len(reference)), repeat_count) + 1
    chunk_count = 1 + len(reference_indices) * column_count**2 // CHUNK_ELEMENTS

    totals = np.zeros(column_count)
    for chunk in np.array_split(reference_indices, chunk_count):
        ranks = rng.random((len(chunk), column_count)).argsort(axis=1)
        ranks = np.concatenate([ranks, column_count - 1 - ranks])
        # The shape is (permutations, coalition sizes, columns).
        is_in_coalition = ranks[:, None, :] < np.arange(column_count + 1)[:, None]
        source_indices = np.where(is_in_coalition, 0, np.tile(chunk, 2)[:, None, None])
        masked_rows = gather_masked_rows(pool, source_indices.reshape(-1, column_count))
        scores = np.asarray(score(masked_rows), float).reshape(len(ranks), -1)
        contributions = np.diff(scores, axis=1)
        totals += np.take_along_axis(contributions, ranks, axis=1).sum(axis=0)
    return totals / (2 * len(reference_indices))
