"""Represent columns as regression terms, and compute their covariances in each resample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np
from scipy.special import ndtri

from xai_causal.discovery.sample import Variable, standardize_values

BOOTSTRAP_BLOCK_COUNT = 40
# A numeric column that exceeds either limit gets a rank-normal transform.
MAX_SKEW = 1.0
MAX_KURTOSIS = 6.0
_CHUNK_SIZE = 4_096
_BLOCKS_PER_PASS = 5  # More blocks take more memory, and fewer take more passes over the result.


@dataclass(frozen=True)
class Resamples:
    """A bootstrap of random blocks of rows, so that one pass gives all resamples' statistics."""

    block_indices: np.ndarray  # (rows,)
    weights: np.ndarray  # (resamples, blocks): how often each resample contains each block

    @staticmethod
    def from_full_sample(row_count: int) -> Resamples:
        return Resamples(np.zeros(row_count, dtype=np.intp), np.ones((1, 1)))

    @staticmethod
    def draw_bootstrap(row_count: int, resample_count: int, rng: np.random.Generator) -> Resamples:
        block_count = min(BOOTSTRAP_BLOCK_COUNT, row_count)
        probabilities = np.full(block_count, 1 / block_count)
        weights = rng.multinomial(block_count, probabilities, size=resample_count)
        return Resamples(rng.permutation(row_count) % block_count, weights.astype(float))

    @property
    def row_counts(self) -> np.ndarray:
        return self.weights @ np.bincount(self.block_indices)


@dataclass(frozen=True)
class RegressionTerms:
    """One column, as category codes of shape (rows,) or basis functions of shape (terms, rows).

    The first `linear_term_count` terms represent the column itself. The remaining terms model
    nonlinear effects of a numeric column.
    """

    values: np.ndarray
    linear_term_count: int

    @property
    def is_categorical(self) -> bool:
        return self.values.ndim == 1

    @property
    def term_count(self) -> int:
        return self.linear_term_count if self.is_categorical else len(self.values)

    def get_design_rows(self, row_indices: np.ndarray) -> np.ndarray:
        """Return the design matrix with shape (terms, rows). Categories drop their first level."""
        if self.is_categorical:
            return self.values[row_indices] == np.arange(1, self.linear_term_count + 1)[:, None]
        return self.values[:, row_indices]


def build_terms(variable: Variable) -> RegressionTerms:
    if variable.numeric_values is None:
        return build_categorical_terms(variable.codes)
    return _build_numeric_terms(variable.numeric_values)


def build_categorical_terms(codes: np.ndarray) -> RegressionTerms:
    """Renumber the codes that occur consecutively from 0."""
    is_observed = np.bincount(codes) > 0
    consecutive_codes = (is_observed.cumsum() - 1).astype(np.int32)
    return RegressionTerms(consecutive_codes[codes], int(is_observed.sum()) - 1)


def build_term_ranges(terms: Sequence[RegressionTerms]) -> np.ndarray:
    """Return where each column's dummies, linear terms and nonlinear terms start, and its stop."""
    ranges = []
    start = 0
    for column in terms:
        nonlinear_start = start + column.linear_term_count
        linear_start = nonlinear_start if column.is_categorical else start
        ranges.append((start, linear_start, nonlinear_start, start + column.term_count))
        start += column.term_count
    return np.array(ranges, dtype=np.int64)


def compute_covariances(terms: Sequence[RegressionTerms], resamples: Resamples) -> np.ndarray:
    """Return the covariances of all terms, scaled so that the mean variances are 1.

    The shape is (pairs, resamples). The pairs are the lower triangle in row-major order, so terms
    i >= j are at index i * (i + 1) / 2 + j.
    """
    size = sum(column.term_count for column in terms) + 1  # The last term is the constant.
    resample_count, block_count = resamples.weights.shape
    is_lower = np.tri(size, dtype=bool)
    row_starts = np.arange(size + 1).cumsum()
    moments = np.zeros((row_starts[-1], resample_count))
    grams = np.empty((min(block_count, _BLOCKS_PER_PASS), len(moments)))
    for first_block in range(0, block_count, len(grams)):
        weights = resamples.weights.T[first_block : first_block + len(grams)]
        for index in range(len(weights)):
            block_rows = np.flatnonzero(resamples.block_indices == first_block + index)
            grams[index] = _compute_gram_matrix(terms, block_rows)[is_lower]
        for start in range(0, len(moments), _CHUNK_SIZE):
            pairs = slice(start, start + _CHUNK_SIZE)
            moments[pairs] += grams[: len(weights), pairs].T @ weights

    moments /= resamples.row_counts
    means = moments[-size:].copy()
    variances = moments[row_starts[1:] - 1] - means**2
    std = np.sqrt(variances.sum(1, keepdims=True).clip(1e-12) / resample_count)
    for term in range(size):
        row = moments[row_starts[term] : row_starts[term + 1]]
        row -= means[term] * means[: term + 1]
        row /= std[term] * std[: term + 1]
    return moments


def _compute_gram_matrix(terms: Sequence[RegressionTerms], row_indices: np.ndarray) -> np.ndarray:
    def compute_chunk(start: int) -> np.ndarray:
        chunk_rows = row_indices[start : start + _CHUNK_SIZE]
        designs = [column.get_design_rows(chunk_rows) for column in terms]
        chunk = np.concatenate([*designs, np.ones((1, len(chunk_rows)))])
        return chunk @ chunk.T

    return reduce(iadd, map(compute_chunk, range(0, len(row_indices), _CHUNK_SIZE)))


def _build_numeric_terms(values: np.ndarray) -> RegressionTerms:
    is_present = ~np.isnan(values)
    z_scores = np.zeros(len(values))
    if is_present.any():
        z_scores[is_present] = _normalize_if_skewed(values[is_present])
    linear_basis = _extend_orthonormal_basis([], [z_scores, is_present.astype(float)])
    clipped = z_scores.clip(-3, 3)
    basis = _extend_orthonormal_basis(linear_basis, [clipped**2, clipped**3, np.tanh(2 * clipped)])
    design = np.array(basis, dtype=np.float32).reshape(-1, len(values))
    return RegressionTerms(design, linear_term_count=len(linear_basis))


def _extend_orthonormal_basis(
    basis: Sequence[np.ndarray], terms: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Append `terms` by Gram-Schmidt, skipping those that are constant or linearly dependent."""
    extended = list(basis)
    for term in terms:
        residual = term - term.mean()
        for vector in extended:
            residual -= vector * (vector @ residual / len(residual))
        if residual.std() > 1e-6:
            extended.append(residual / residual.std())
    return extended


def _normalize_if_skewed(values: np.ndarray) -> np.ndarray:
    """Return z-scores, or rank-normal scores if a few extreme rows would dominate a regression."""
    z_scores = standardize_values(values)
    squares = z_scores * z_scores
    skew = squares @ z_scores / len(values)
    kurtosis = squares @ squares / len(values)
    if abs(skew) <= MAX_SKEW and kurtosis <= MAX_KURTOSIS:
        return z_scores
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    midrank_quantiles = (counts.cumsum() - counts / 2) / len(values)
    return standardize_values(ndtri(midrank_quantiles)[inverse])
