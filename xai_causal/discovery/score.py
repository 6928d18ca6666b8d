"""The local score: the gain, in nats, from predicting a column by its parents instead of nothing.

A categorical column with categorical parents is scored by a contingency table under the BDeu prior
(Heckerman, Geiger and Chickering, 1995). Numeric columns are scored by a Gaussian regression on
dummy variables and basis functions (Andrews, Ramsey and Cooper, 2019), with a penalty for each
coefficient. Sets of columns are bitmasks.
"""

from collections.abc import Sequence
from functools import cache, partial
from heapq import nlargest
from math import log, prod
from statistics import NormalDist

import numpy as np
from scipy.special import gammaln

from xai_causal.discovery.bitmask import iter_set_bits, to_bitmask, unpack_bitmasks
from xai_causal.discovery.regression_kernel import (
    ADDITIVE_GAIN,
    NONLINEAR_SCORE,
    NUMERIC_GAIN,
    SCORE_COUNT,
    compile_score_parent_sets,
    score_parent_sets,
)
from xai_causal.discovery.terms import (
    RegressionTerms,
    Resamples,
    build_term_ranges,
    compute_covariances,
)

EQUIVALENT_SAMPLE_SIZE = 4.0
MAX_CELLS = 20_000
# An edge must gain this many nats per row, or any slight misfit in a large table would become an
# edge. A regression fits less exactly than a contingency table, so its threshold is higher.
MIN_EFFECT = 0.0005
MIN_NUMERIC_EFFECT = 0.0015
# Compilation pays off from this product of the numbers of numeric columns and of all columns.
MIN_COMPILED_PAIRS = 400


def build_local_score(
    terms: Sequence[RegressionTerms], resamples: Resamples, alpha: float
) -> LocalScore:
    return LocalScore(terms, resamples, compute_covariances(terms, resamples), alpha)


class LocalScore:
    """Memoized gains of parent sets. Each gain is a list with one entry per resample."""

    def __init__(
        self,
        terms: Sequence[RegressionTerms],
        resamples: Resamples,
        covariances: np.ndarray,
        alpha: float,
    ) -> None:
        self.terms = terms
        self.row_count = len(resamples.block_indices)
        self.categorical_mask = to_bitmask(
            index for index, column in enumerate(terms) if column.is_categorical
        )
        self._resamples = resamples
        self._resample_sizes = resamples.row_counts
        self._mask_byte_count = (len(terms) + 7) // 8
        # These two penalties give BIC with a prior against each edge that grows as alpha falls.
        self._coefficient_penalty = max(log(self.row_count) / 2 - 1, 1.0)
        self._edge_prior = NormalDist().inv_cdf(alpha / 2) ** 2 / 2 - 2
        numeric_count = len(terms) - self.categorical_mask.bit_count()
        is_compiled = numeric_count * len(terms) >= MIN_COMPILED_PAIRS
        self._kernel = partial(
            compile_score_parent_sets() if is_compiled else score_parent_sets,
            covariances,
            build_term_ranges(terms),
            self._resample_sizes,
            self._coefficient_penalty,
        )

        self.get_gain = cache(self._compute_gain)
        self.get_additive_gain = cache(self._compute_additive_gain)
        self._get_table_gain = cache(self._compute_table_gain)
        self._get_bdeu_score = cache(self._compute_bdeu_score)
        self._get_regression_scores = cache(self._compute_regression_scores)

    def release_memory(self) -> None:
        """Free the covariances and memoized scores, which reference cycles would keep alive."""
        vars(self).clear()

    def find_best_additions(
        self, child: int, parents: int, options: int, count: int
    ) -> list[tuple[float, int]]:
        """Return (gain, node) for the `count` best in `options` to add, in the first resample."""
        is_tabular = self.terms[child].is_categorical
        table_options = options & self.categorical_mask if is_tabular else 0
        is_parent, is_regressor = unpack_bitmasks(
            [parents, options & ~table_options], len(self.terms)
        )
        regressors = np.flatnonzero(is_regressor)
        # All other parts of the gain are equal among `regressors`, so one batch ranks them.
        parent_sets = np.tile(is_parent, (len(regressors), 1))
        parent_sets[np.arange(len(regressors)), regressors] = True
        masks = np.packbits(parent_sets, axis=1, bitorder="little").tobytes()
        scores = self._score_parent_sets(child, masks)
        ranking = scores[:, NUMERIC_GAIN if is_tabular else ADDITIVE_GAIN, 0].argsort(stable=True)
        shortlist = [*iter_set_bits(table_options), *regressors[ranking[-count:]].tolist()]
        gains = ((self.get_gain(child, parents | 1 << node)[0], node) for node in shortlist)
        return nlargest(count, gains)

    def is_separated(self, first: int, second: int, conditioning_set: int) -> bool:
        """Return whether, given `conditioning_set`, neither column helps to predict the other.

        The score must be that of the full sample.
        """
        directions = ((first, second), (second, first))
        for child, parent in directions:
            added_coefficients = self.terms[parent].term_count * self.terms[child].linear_term_count
            with_parent = self._get_regression_scores(child, conditioning_set | 1 << parent)
            without_parent = self._get_regression_scores(child, conditioning_set)
            gain = with_parent.item(NONLINEAR_SCORE, 0) - without_parent.item(NONLINEAR_SCORE, 0)
            log_likelihood_gain = gain + self._coefficient_penalty * added_coefficients
            # Under independence, twice the gain is chi-squared. This is its mean plus one std.
            null_gain = (added_coefficients + (2 * added_coefficients) ** 0.5) / 2
            if log_likelihood_gain > null_gain + MIN_EFFECT * self.row_count:
                return False
        return all(
            self.get_gain(child, conditioning_set | 1 << parent)
            <= self.get_gain(child, conditioning_set)
            for child, parent in directions
        )

    def compute_cell_indices(self, columns: int) -> np.ndarray:
        """Return each row's flat index in the contingency table of the categorical `columns`."""
        cell_indices = np.zeros(self.row_count, dtype=np.int32)
        for column in iter_set_bits(columns):
            cell_indices *= self.terms[column].linear_term_count + 1
            cell_indices += self.terms[column].values
        return cell_indices

    def _compute_gain(self, child: int, parents: int) -> list[float]:
        if not self.categorical_mask >> child & 1:
            return self._compute_additive_gain(child, parents)
        categorical_parents = parents & self.categorical_mask
        gain = self._get_table_gain(child, categorical_parents)
        if parents != categorical_parents and gain[0] > -np.inf:
            gain = gain + self._get_regression_scores(child, parents)[NUMERIC_GAIN]
        return (gain - self._compute_edge_penalty(child, parents)).tolist()

    def _compute_table_gain(self, child: int, parents: int) -> np.ndarray:
        if self._count_cells(parents | 1 << child) > MAX_CELLS:
            return np.full(len(self._resample_sizes), -np.inf)
        return (
            self._get_bdeu_score(parents | 1 << child)
            - self._get_bdeu_score(parents)
            - self._get_bdeu_score(1 << child)
        )

    def _compute_additive_gain(self, child: int, parents: int) -> list[float]:
        """Return the gain of a model without interactions, which supports many parents."""
        gain = self._get_regression_scores(child, parents)[ADDITIVE_GAIN]
        return (gain - self._compute_edge_penalty(child, parents)).tolist()

    def is_informative(self, candidate: int, child: int, parents: int, resample_index: int) -> bool:
        """Return whether adding `candidate` to `parents` outweighs its coefficient penalty."""
        edge_penalty = self._compute_edge_penalty(child, 1 << candidate)
        return any(
            get_gain(child, parents | 1 << candidate)[resample_index] + edge_penalty
            > get_gain(child, parents)[resample_index]
            for get_gain in (self.get_gain, self.get_additive_gain)
        )

    def _count_cells(self, columns: int) -> int:
        return prod(self.terms[column].linear_term_count + 1 for column in iter_set_bits(columns))

    def _compute_edge_penalty(self, child: int, parents: int) -> float:
        parent_count = parents.bit_count()
        tabular_count = 0
        if self.categorical_mask >> child & 1:
            tabular_count = (parents & self.categorical_mask).bit_count()
        regression_count = parent_count - tabular_count
        min_gain_per_row = MIN_EFFECT * tabular_count + MIN_NUMERIC_EFFECT * regression_count
        return self._edge_prior * parent_count + min_gain_per_row * self.row_count

    def _compute_bdeu_score(self, columns: int) -> np.ndarray:
        weights = self._resamples.weights
        cell_indices = self.compute_cell_indices(columns)
        counts = np.bincount(cell_indices)
        is_occupied = counts > 0
        if weights.size == 1:
            counts = counts[None, is_occupied]
        else:
            block_count = weights.shape[1]
            cell_offsets = (is_occupied.cumsum() - 1) * block_count
            flat_indices = cell_offsets.take(cell_indices) + self._resamples.block_indices
            block_counts = np.bincount(flat_indices, minlength=is_occupied.sum() * block_count)
            counts = weights @ block_counts.reshape(-1, block_count).T  # (resamples, cells)
        prior = EQUIVALENT_SAMPLE_SIZE / self._count_cells(columns)
        log_likelihood = gammaln(counts + prior).sum(1) - counts.shape[-1] * gammaln(prior)
        return (
            log_likelihood
            + gammaln(EQUIVALENT_SAMPLE_SIZE)
            - gammaln(self._resample_sizes + EQUIVALENT_SAMPLE_SIZE)
        )

    def _compute_regression_scores(self, child: int, parents: int) -> np.ndarray:
        mask = parents.to_bytes(self._mask_byte_count, "little")
        return self._score_parent_sets(child, mask)[0]

    def _score_parent_sets(self, child: int, masks: bytes) -> np.ndarray:
        set_count = len(masks) // self._mask_byte_count
        scores = np.empty((set_count, SCORE_COUNT, len(self._resample_sizes)))
        self._kernel(child, np.frombuffer(masks, np.uint8), scores)
        return scores
