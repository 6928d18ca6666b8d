"""Linear SHAP: a feature's Shapley value is its term of the margin minus that term's mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.margin_permutation import MarginIncrements
from xai_causal.attribution.permutation_plan import stack_antithetic_ranks


@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: np.ndarray  # (encoded columns, margins)

    def compute_raw_margins(self, matrix: np.ndarray) -> np.ndarray:
        return matrix @ self.weights

    def scale_outputs(self, factors: np.ndarray) -> LinearModel:
        """Return the model whose margins are `margins @ factors`."""
        return LinearModel(self.weights @ factors)


@dataclass(frozen=True, eq=False)
class LinearShapley:
    weights: np.ndarray  # (encoded columns, margins)
    feature_membership: np.ndarray  # (encoded columns, features), one-hot
    background_means: np.ndarray  # (encoded columns,)

    def compute_shapley_values(self, matrix: np.ndarray) -> np.ndarray:
        centered = matrix - self.background_means
        values = [centered * weights @ self.feature_membership for weights in self.weights.T]
        return np.stack(values, axis=-1)

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        return np.einsum("sp,spk->sk", masks, self.compute_shapley_values(matrix)[row_indices])


@dataclass(frozen=True, eq=False)
class LinearMarginEvaluator:
    """The `MarginEvaluator` of a linear model."""

    linear_shapley: LinearShapley
    permutations: np.ndarray  # (ranks, permutations), feature indices
    background_terms: np.ndarray  # (pairs, features, margins)
    permuted_background_terms: np.ndarray  # (margins, ranks, permutations)

    def compute_increments(self, batch: EncodedBatch) -> MarginIncrements:
        terms = batch.control_variates  # a feature's exact Shapley value is its centered term
        assert terms is not None
        foreground_terms = terms.mT.astype(self.permuted_background_terms.dtype, order="C")
        by_rank = foreground_terms.take(self.permutations, axis=-1, mode="wrap")
        by_rank -= self.permuted_background_terms
        by_feature = foreground_terms[..., None] - self._transposed_background_terms
        return MarginIncrements(by_rank, by_feature)

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        added = self.linear_shapley.compute_coalition_gains(matrix, row_indices, masks)
        removed = np.tensordot(masks.astype(float), self.background_terms, axes=(1, 1))
        return added[:, None] - removed

    @cached_property
    def _transposed_background_terms(self) -> np.ndarray:
        """(margins, features, pairs)."""
        return self.background_terms.T.astype(self.permuted_background_terms.dtype, order="C")


def build_linear_evaluator(
    linear_shapley: LinearShapley,
    background_matrix: np.ndarray,
    ranks: np.ndarray,
    dtype: DTypeLike,
) -> LinearMarginEvaluator:
    """Return the evaluator for one background row and one permutation per pair."""
    permutations = stack_antithetic_ranks(ranks).argsort(axis=0)
    pair_indices = np.tile(np.arange(len(ranks)), 2)
    terms = linear_shapley.compute_shapley_values(background_matrix)
    permuted_terms = terms[pair_indices, permutations].transpose(2, 0, 1).astype(dtype, order="C")
    return LinearMarginEvaluator(linear_shapley, permutations, terms, permuted_terms)
