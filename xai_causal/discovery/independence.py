"""Fisher's z test of conditional independence, vectorized over many conditioning sets."""

from statistics import NormalDist
from typing import Protocol

import numpy as np

# Below this residual variance, the conditioning set determines the variable.
_MIN_VARIANCE = 1e-9


class IndependenceTest(Protocol):
    def __call__(
        self, nodes: np.ndarray, others: np.ndarray, conditioning_sets: np.ndarray
    ) -> np.ndarray:
        """Return the dependence of `nodes[k]` on each of `others[k]` given `conditioning_sets[k]`.

        The result has the shape of `others`, and a value below 1 means independence.
        """


class FisherZTest:
    """An `IndependenceTest` that divides the squared partial correlation by its critical value."""

    def __init__(self, correlation: np.ndarray, row_count: int, alpha: float) -> None:
        self._flat_correlation = correlation.ravel()
        self._variable_count = len(correlation)
        self._row_count = row_count
        self._critical_value = -NormalDist().inv_cdf(alpha / 2)

    def __call__(
        self, nodes: np.ndarray, others: np.ndarray, conditioning_sets: np.ndarray
    ) -> np.ndarray:
        set_size = conditioning_sets.shape[1]
        degrees_of_freedom = self._row_count - set_size - 3
        if degrees_of_freedom < 1:
            return np.full(others.shape, np.inf)

        # Each conditioning variable takes one Cholesky step. The last axis indexes the tests.
        indices = np.concatenate([conditioning_sets.T, nodes[None], others.T])
        factors: list[np.ndarray] = []
        variance = np.ones((len(indices) - set_size, len(nodes)))
        for step in range(set_size + 1):
            flat_indices = indices[step:] + indices[step] * self._variable_count
            covariance = self._flat_correlation.take(flat_indices)
            for factor_index, factor in enumerate(factors):
                covariance -= factor[step - factor_index] * factor[step - factor_index :]
            if step < set_size:
                pivot = covariance[0]
                covariance *= (pivot > _MIN_VARIANCE) / np.sqrt(np.maximum(pivot, _MIN_VARIANCE))
                variance -= covariance[set_size - step :] ** 2
                factors.append(covariance)

        # A determined variable is trivially independent of all others, which must remove no edge.
        is_testable = (variance[0] > _MIN_VARIANCE) & (variance[1:] > _MIN_VARIANCE)
        critical_correlation = np.tanh(self._critical_value / np.sqrt(degrees_of_freedom))
        threshold = variance[0] * variance[1:] * critical_correlation**2
        dependence = np.full(threshold.shape, np.inf)
        np.divide(covariance[1:] ** 2, threshold, out=dependence, where=is_testable)
        return dependence.T
