"""Statistics of the raw table: similar rows, associations and the direction of an effect."""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import stats

MAX_DISCRETE_VALUES = 12  # "similar" as docs/method.md defines it
QUANTILE_BIN_COUNT = 12
NEAR_DUPLICATE_CORRELATION = 0.9


def is_numeric(column):
    return column.dtype.kind in "iuf"


def find_similar_rows(case, feature, value):
    """Return the mask of the rows whose `feature` has the same level or a neighboring bin."""
    column = case.X[feature]
    if pd.isna(value):
        return column.isna().to_numpy()
    if not is_numeric(column):
        return (column == value).to_numpy()
    edges = np.unique(column.dropna())
    tolerance = 0
    if len(edges) > MAX_DISCRETE_VALUES:
        probabilities = np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT
        edges = np.unique(column.quantile(probabilities))
        tolerance = len(edges) > QUANTILE_BIN_COUNT // 2
    distances = np.abs(edges.searchsorted(column) - edges.searchsorted(value))
    return (distances <= tolerance) & column.notna().to_numpy()


def encode_outcomes(case):
    """Return the outcomes in the shape of the scores: (rows, outputs)."""
    if not case.classes:
        return case.y.to_numpy(dtype=float)[:, None]
    indicators = np.equal.outer(case.y.to_numpy(), case.classes).astype(float)
    return indicators[:, 1:] if len(case.classes) == 2 else indicators


def build_basis(column):
    """Return indicators of the levels, or a number with a cubic polynomial in its ranks."""
    if not is_numeric(column) or column.nunique() <= 3:
        return pd.get_dummies(column, dummy_na=True).to_numpy(dtype=float)
    ranks = column.rank(pct=True).fillna(0.5).to_numpy() - 0.5
    # Ranks alone cannot fit a linear relation between two heavy-tailed columns.
    z_scores = ((column - column.mean()) / column.std()).fillna(0)
    return np.column_stack([z_scores, ranks, ranks**2, ranks**3, column.isna()])


@lru_cache(maxsize=4096)
def compute_p_value(case, feature, given=(), response=None):
    """Test `feature` against the outcome, or the feature `response`, adjusted for `given`.

    The p-value is that of an F test in an additive model, Bonferroni-corrected over the outputs.
    """
    targets = encode_outcomes(case) if response is None else build_basis(case.X[response])
    targets = targets[:, targets.std(axis=0) > 0]
    reduced = np.column_stack(
        [np.ones(len(case.X)), *(build_basis(case.X[name]) for name in given)]
    )
    full = np.column_stack([reduced, build_basis(case.X[feature])])
    reduced_errors, reduced_rank = _fit_least_squares(reduced, targets)
    full_errors, full_rank = _fit_least_squares(full, targets)
    added_rank = full_rank - reduced_rank
    residual_rank = len(full) - full_rank
    if not added_rank or residual_rank <= 0:
        return 1.0
    noise = np.maximum(full_errors / residual_rank, 1e-12 * targets.var(axis=0))
    statistics = (reduced_errors - full_errors) / added_rank / noise
    return min(1.0, stats.f.sf(statistics, added_rank, residual_rank).min() * len(statistics))


@lru_cache(maxsize=4096)
def find_near_duplicates(case, feature):
    """Return `feature` and the numeric features that have almost the same ranks."""
    if not is_numeric(case.X[feature]):
        return (feature,)
    numbers = case.X.select_dtypes("number").rank()
    with np.errstate(all="ignore"):  # a constant column has no correlation
        correlations = numbers.corrwith(numbers[feature]).abs()
    return tuple(correlations.index[correlations >= NEAR_DUPLICATE_CORRELATION]) or (feature,)


@lru_cache(maxsize=4096)
def compute_direction(case, features):
    """Return the t statistic of the main effect of `features`, beside that of all other ones."""
    own = sum(case.main_effects[name] for name in features).ravel()
    rest = sum(case.main_effects.values()).ravel() - own
    outcomes = encode_outcomes(case)
    outcomes = (outcomes - outcomes.mean(axis=0)).ravel()
    if not own.any():
        return 0.0
    design = np.column_stack([own, rest])
    inverse = np.linalg.pinv(design.T @ design)
    coefficients = inverse @ design.T @ outcomes
    variance = np.var(outcomes - design @ coefficients) * inverse[0, 0]
    return coefficients[0] / np.sqrt(max(variance, 1e-24))


@lru_cache(maxsize=4096)
def compute_adjusted_direction(case, features):
    """Return the t statistic of the main effect of `features`, given all unrelated features."""
    block = {name for feature in features for name in find_near_duplicates(case, feature)}
    bases = [build_basis(case.X[name]) for name in case.X if name not in block]
    design = np.column_stack([np.ones(len(case.X)), *bases])
    targets = np.hstack([sum(case.main_effects[name] for name in block), encode_outcomes(case)])
    coefficients, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-9)
    own, outcomes = np.hsplit(targets - design @ coefficients, 2)
    norm = np.linalg.norm(own) * np.linalg.norm(outcomes)
    correlation = np.sum(own * outcomes) / max(norm, 1e-24)
    return correlation * np.sqrt(max(1, len(design) - rank) / max(1 - correlation**2, 1e-12))


def _fit_least_squares(design, targets):
    coefficients, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-9)
    return ((targets - design @ coefficients) ** 2).sum(axis=0), rank
