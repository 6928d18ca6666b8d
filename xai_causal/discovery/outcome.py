"""Select the parents of the outcome, which is last in every causal order."""

from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from xai_causal.discovery.bitmask import iter_set_bits, to_bitmask
from xai_causal.discovery.ordering import find_best_parents
from xai_causal.discovery.score import LocalScore, build_local_score
from xai_causal.discovery.terms import Resamples, build_categorical_terms

MAX_PARENTS = 40
RESAMPLE_CANDIDATE_COUNT = 10  # A resample may add only these best-scoring non-parents.


@dataclass(frozen=True)
class OutcomeParents:
    """The outcome's parents, and the candidates and score type for its bootstrap resamples."""

    parent_mask: int
    candidate_mask: int
    required_mask: int
    is_additive: bool

    @property
    def is_truncated(self) -> bool:
        return self.parent_mask.bit_count() >= MAX_PARENTS

    def find_resample_parents(self, score: LocalScore, resample_index: int) -> int:
        _, parents, _ = find_best_parents(
            score.get_additive_gain if self.is_additive else score.get_gain,
            resample_index,
            len(score.terms) - 1,
            self.candidate_mask,
            required=self.required_mask,
            max_parents=MAX_PARENTS,
            initial_parents=self.parent_mask,
        )
        return parents


def find_outcome_parents(
    score: LocalScore, *, allowed: int, required: int, alpha: float
) -> OutcomeParents:
    """Select parents in `allowed` for the last column, by the tabular or the additive score."""
    outcome = len(score.terms) - 1
    _, tabular_parents, _ = find_best_parents(
        score.get_gain, 0, outcome, allowed, required=required, max_parents=MAX_PARENTS
    )
    _, additive_parents, _ = find_best_parents(
        score.get_additive_gain, 0, outcome, allowed, required=required, max_parents=MAX_PARENTS
    )
    extra_parents = additive_parents & ~tabular_parents
    is_table_too_large = score.get_gain(outcome, tabular_parents)[0] == -np.inf
    is_additive = (
        is_table_too_large
        or additive_parents == tabular_parents
        or _has_significant_extra_parent(score, tabular_parents, extra_parents, alpha)
    )
    parents = additive_parents if is_additive else tabular_parents
    get_gain = score.get_additive_gain if is_additive else score.get_gain
    runners_up = nlargest(
        RESAMPLE_CANDIDATE_COUNT,
        iter_set_bits(allowed & ~parents),
        key=lambda node: get_gain(outcome, parents | 1 << node)[0],
    )
    return OutcomeParents(
        parent_mask=parents,
        candidate_mask=parents | to_bitmask(runners_up),
        required_mask=required,
        is_additive=is_additive,
    )


def _has_significant_extra_parent(
    score: LocalScore, tabular_parents: int, extra_parents: int, alpha: float
) -> bool:
    """Return whether any of `extra_parents` adds gain given the cells of `tabular_parents`.

    A contingency table models interactions but supports only a few parents. An additive model
    supports many, but selects false parents to approximate an interaction. Those fail this test.
    """
    if not extra_parents:
        return False
    cell_indices = score.compute_cell_indices(tabular_parents & score.categorical_mask)
    numeric_parents = iter_set_bits(tabular_parents & ~score.categorical_mask)
    base_terms = [build_categorical_terms(cell_indices)]
    base_terms += [score.terms[node] for node in numeric_parents]
    extra_terms = [score.terms[node] for node in iter_set_bits(extra_parents)]
    terms = [*base_terms, *extra_terms, score.terms[-1]]
    resamples = Resamples.from_full_sample(len(cell_indices))
    get_gain = build_local_score(terms, resamples, alpha).get_additive_gain
    outcome = len(terms) - 1
    base_mask = to_bitmask(range(len(base_terms)))
    return any(
        get_gain(outcome, base_mask | 1 << node) > get_gain(outcome, base_mask)
        for node in range(len(base_terms), outcome)
    )
