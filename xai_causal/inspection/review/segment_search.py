"""The search for segments of rows with high losses: subgroup discovery with a holdout test.

A beam search on one half of the rows proposes conjunctions of conditions, and the other half tests
them. The halves then swap, and a short table is split several times. Hard rows near the decision
boundary would mask every other segment, so most searches use the excess loss: a row's loss minus
the mean loss of rows with a similar score.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.inspection.review.conditions import Condition, ConditionIndex
from xai_causal.inspection.review.significance import SEGMENT_ALPHA

MAX_CONDITIONS = 3
MAX_SEGMENTS = 3
BEAM_WIDTH = 5
SCORE_BIN_COUNT = 5
MIN_HALF_SEGMENT_ROWS = 10
MIN_SEGMENT_FRACTION = 0.01
MAX_SEGMENT_FRACTION = 0.5
MIN_LOSS_RATIO = 1.5  # between the mean loss inside and outside, on the confirmation half
# Every sound model errs more on some broad region, so a segment whose losses the scores predict
# has stricter limits.
MAX_PREDICTABLE_FRACTION = 0.25
MIN_PREDICTABLE_LOSS_RATIO = 2.0
MAX_OVERLAP = 0.5  # of the smaller of two segments
# A segment's quality is its squared z-score minus these penalties, which favor short descriptions.
CONDITION_PENALTY = 4.0
SECOND_BOUND_PENALTY = 4.0
MIN_QUALITY = 4.0
MIN_EXCESS_QUALITY = 10.0  # below this, the scores count as predicting the losses
SPLIT_ROW_BUDGET = 6_000  # a table is split as often as its rows fit into this count
MAX_SPLIT_COUNT = 4


class Segment(NamedTuple):
    conditions: tuple[Condition, ...]
    # The mean losses on the half of the rows that the search did not read.
    confirmed_loss: float
    confirmed_other_loss: float


class _Candidate(NamedTuple):
    quality: float
    condition_indices: tuple[int, ...]


class _Proposal(NamedTuple):
    condition_indices: tuple[int, ...]
    row_mask: np.ndarray  # over both halves
    confirmation_rows: np.ndarray


def get_min_segment_size(row_count: int) -> int:
    """Return the fewest rows that a segment must have in one half of `row_count` rows."""
    return max(MIN_HALF_SEGMENT_ROWS, round(MIN_SEGMENT_FRACTION * row_count / 2))


def find_weak_segments(
    index: ConditionIndex,
    losses: np.ndarray,
    scores: np.ndarray,
    *,
    is_isolated: np.ndarray,
    corrected_losses: np.ndarray | None = None,
) -> list[Segment]:
    """Return the confirmed segments, which overlap little.

    Args:
        index: The conditions, and the rows that they apply to.
        losses: Each row's loss: a boolean for a misclassification, or an absolute error.
        scores: Each row's score, which may predict its loss.
        is_isolated: For each feature, whether its conditions must not be combined with others.
        corrected_losses: The losses without the faults that are reported already, or NaN. A
            segment that is not weak by these would restate such a fault.
    """
    if not index.conditions:
        return []
    # Ranks keep a few outliers from making a segment.
    ranks = pd.Series(losses).rank(pct=True).to_numpy()
    search = _BeamSearch(
        index=index,
        penalties=np.array(list(map(_get_penalty, index.conditions))),
        is_isolated=is_isolated[index.feature_indices],
        min_size=get_min_segment_size(len(losses)),
    )
    proposals = []
    for search_rows, confirmation_rows in _iter_splits(len(losses)):
        candidates = _iter_candidates(search, search_rows, ranks, scores)
        for condition_indices in dict.fromkeys(item.condition_indices for item in candidates):
            row_mask = search.compute_row_mask(condition_indices)
            proposals.append(_Proposal(condition_indices, row_mask, confirmation_rows))
    confirmed = [
        proposal
        for proposal in proposals
        if _is_confirmed(proposal, losses, SEGMENT_ALPHA / len(proposals))
        and (corrected_losses is None or _is_still_weak(proposal.row_mask, corrected_losses))
    ]
    return [
        Segment(
            tuple(index.conditions[item] for item in proposal.condition_indices),
            *_compute_confirmation_losses(proposal, losses),
        )
        for proposal in _select_proposals(confirmed, search, losses, ranks, scores)
    ]


@dataclass(frozen=True, eq=False)
class _BeamSearch:
    """Arrays have one entry per condition."""

    index: ConditionIndex
    penalties: np.ndarray
    is_isolated: np.ndarray
    min_size: int

    def find_best_candidate(
        self, rows: np.ndarray, values: np.ndarray, max_fraction: float
    ) -> _Candidate | None:
        """Return the conjunction whose `values` exceed those of the other `rows` most clearly."""
        if len(rows) < 2 * self.min_size or np.ptp(values[rows]) < 1e-12:
            return None
        standardized = (values - values[rows].mean()) / values[rows].std()
        best = _Candidate(MIN_QUALITY, ())
        beam = [best]
        for _ in range(MAX_CONDITIONS):
            children = {}
            for parent in beam:
                for child, size in self._iter_children(parent, rows, standardized):
                    children[child.condition_indices] = child
                    if size <= max_fraction * len(rows):
                        best = max(best, child)
            beam = [
                child
                for child in sorted(children.values(), reverse=True)
                if not self.is_isolated[child.condition_indices[0]]
            ][:BEAM_WIDTH]
        return best if best.condition_indices else None

    def compute_row_mask(self, condition_indices: tuple[int, ...]) -> np.ndarray:
        row_mask = np.zeros(len(self.index.bin_indices), bool)
        row_mask[self._select_rows(np.arange(len(row_mask)), condition_indices)] = True
        return row_mask

    def _select_rows(self, rows: np.ndarray, condition_indices: tuple[int, ...]) -> np.ndarray:
        for condition_index in condition_indices:
            rows = self.index.filter_rows(rows, condition_index)
        return rows

    def _iter_children(
        self, parent: _Candidate, rows: np.ndarray, standardized: np.ndarray
    ) -> Iterator[tuple[_Candidate, int]]:
        """Yield the best extensions of `parent`, each on another feature, with their sizes."""
        feature_indices = self.index.feature_indices
        used_indices = list(parent.condition_indices)
        parent_rows = self._select_rows(rows, parent.condition_indices)
        sizes = self.index.sum_by_condition(parent_rows, None)
        sums = self.index.sum_by_condition(parent_rows, standardized)
        is_allowed = (sizes >= self.min_size) & (sizes < len(parent_rows)) & (sums > 0)
        for used_index in used_indices:
            is_allowed &= (feature_indices != feature_indices[used_index]) & ~self.is_isolated
        variances = np.maximum(sizes * (1 - sizes / len(rows)), 1e-9)
        qualities = sums**2 / variances - self.penalties - self.penalties[used_indices].sum()
        for _ in range(BEAM_WIDTH):
            if not is_allowed.any():
                return
            best_index = int(np.where(is_allowed, qualities, -np.inf).argmax())
            condition_indices = tuple(sorted([*used_indices, best_index]))
            yield _Candidate(qualities[best_index], condition_indices), sizes[best_index]
            is_allowed &= feature_indices != feature_indices[best_index]


def _get_penalty(condition: Condition) -> float:
    has_two_bounds = condition.low > -np.inf and condition.high < np.inf
    return CONDITION_PENALTY + SECOND_BOUND_PENALTY * has_two_bounds


def _subtract_bin_means(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    bins = compute_quantile_cuts(scores, SCORE_BIN_COUNT).searchsorted(scores)
    means = np.bincount(bins, values) / np.maximum(np.bincount(bins), 1)
    return values - means[bins]


def _iter_splits(row_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the search half and the confirmation half of each seeded split, in both orders."""
    rng = np.random.default_rng(0)
    for _ in range(np.clip(SPLIT_ROW_BUDGET // row_count, 1, MAX_SPLIT_COUNT)):
        first_half, second_half = np.array_split(rng.permutation(row_count), 2)
        yield first_half, second_half
        yield second_half, first_half


def _iter_candidates(
    search: _BeamSearch, rows: np.ndarray, ranks: np.ndarray, scores: np.ndarray
) -> Iterator[_Candidate]:
    """Yield the best narrow segment by loss, and successive disjoint segments by excess loss."""
    if candidate := search.find_best_candidate(rows, ranks, MAX_PREDICTABLE_FRACTION):
        yield candidate
    excess_ranks = np.zeros_like(ranks)
    excess_ranks[rows] = _subtract_bin_means(ranks[rows], scores[rows])
    min_quality = MIN_QUALITY
    for _ in range(MAX_SEGMENTS):
        candidate = search.find_best_candidate(rows, excess_ranks, MAX_SEGMENT_FRACTION)
        if candidate is None or candidate.quality < min_quality:
            return
        yield candidate
        min_quality = MIN_EXCESS_QUALITY
        rows = rows[~search.compute_row_mask(candidate.condition_indices)[rows]]


def _select_proposals(
    proposals: list[_Proposal],
    search: _BeamSearch,
    losses: np.ndarray,
    ranks: np.ndarray,
    scores: np.ndarray,
) -> list[_Proposal]:
    """Return the best proposals by excess loss, each beyond the earlier ones, or else by loss."""

    def compute_quality(proposal: _Proposal, values: np.ndarray, rows: np.ndarray) -> float:
        z_score = max(0, _compute_z_score(values[rows], proposal.row_mask[rows]))
        return z_score**2 - search.penalties[list(proposal.condition_indices)].sum()

    def exceeds_ratio(proposal: _Proposal, min_ratio: float) -> bool:
        loss, other_loss = _compute_confirmation_losses(proposal, losses)
        return loss > min_ratio * other_loss

    excess_ranks = _subtract_bin_means(ranks, scores)
    rows = np.arange(len(losses))
    selected: list[_Proposal] = []
    remaining = [proposal for proposal in proposals if exceeds_ratio(proposal, MIN_LOSS_RATIO)]
    while remaining and len(selected) < MAX_SEGMENTS:
        best = max(remaining, key=lambda proposal: compute_quality(proposal, excess_ranks, rows))
        if compute_quality(best, excess_ranks, rows) < MIN_EXCESS_QUALITY:
            break
        selected.append(best)
        rows = rows[~best.row_mask[rows]]
        remaining = [item for item in remaining if not _has_overlap(item.row_mask, best.row_mask)]
    if selected:
        return selected

    predictable = [
        proposal
        for proposal in remaining
        if proposal.row_mask.mean() <= MAX_PREDICTABLE_FRACTION
        and exceeds_ratio(proposal, MIN_PREDICTABLE_LOSS_RATIO)
    ]
    return sorted(predictable, key=lambda proposal: -compute_quality(proposal, ranks, rows))[:1]


def _is_confirmed(proposal: _Proposal, losses: np.ndarray, alpha: float) -> bool:
    """Apply Fisher's exact test to misclassifications, or the rank-sum test to absolute errors."""
    from scipy.special import ndtr  # deferred, because the import is slow

    is_inside = proposal.row_mask[proposal.confirmation_rows]
    if not MIN_HALF_SEGMENT_ROWS / 2 <= is_inside.sum() < len(is_inside):
        return False
    half_losses = losses[proposal.confirmation_rows]
    if losses.dtype == bool:
        return _compute_fisher_p_value(half_losses, is_inside) < alpha
    half_ranks = pd.Series(half_losses).rank().to_numpy()
    return bool(ndtr(-_compute_z_score(half_ranks, is_inside)) < alpha)


def _is_still_weak(row_mask: np.ndarray, corrected_losses: np.ndarray) -> bool:
    is_known = ~np.isnan(corrected_losses)
    inside = corrected_losses[row_mask & is_known]
    outside = corrected_losses[~row_mask & is_known]
    if min(len(inside), len(outside)) < MIN_HALF_SEGMENT_ROWS:
        return True
    return bool(inside.mean() > MIN_LOSS_RATIO * outside.mean())


def _compute_fisher_p_value(is_error: np.ndarray, is_inside: np.ndarray) -> float:
    """Return the upper tail of the hypergeometric distribution, without importing scipy.stats."""
    from scipy.special import gammaln

    def compute_log_binomial(count: int, chosen: np.ndarray | int) -> np.ndarray:
        return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)

    size = int(is_inside.sum())
    error_count = int(is_error.sum())
    tail = np.arange(is_error[is_inside].sum(), min(size, error_count) + 1)
    log_probabilities = (
        compute_log_binomial(error_count, tail)
        + compute_log_binomial(len(is_error) - error_count, size - tail)
        - compute_log_binomial(len(is_error), size)
    )
    return float(np.exp(log_probabilities).sum())


def _compute_confirmation_losses(proposal: _Proposal, losses: np.ndarray) -> tuple[float, float]:
    is_inside = proposal.row_mask[proposal.confirmation_rows]
    half_losses = losses[proposal.confirmation_rows]
    return float(half_losses[is_inside].mean()), float(half_losses[~is_inside].mean())


def _compute_z_score(values: np.ndarray, row_mask: np.ndarray) -> float:
    """Return the z-score of the mean of `values` in `row_mask`, under random permutation."""
    variance = values.var(ddof=1) * row_mask.sum() * (1 - row_mask.mean())
    return float((values - values.mean())[row_mask].sum() / np.sqrt(variance or np.inf))


def _has_overlap(first_mask: np.ndarray, second_mask: np.ndarray) -> bool:
    smaller_size = min(first_mask.sum(), second_mask.sum())
    return bool((first_mask & second_mask).sum() > MAX_OVERLAP * smaller_size)
