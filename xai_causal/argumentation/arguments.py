"""Arguments: groups of correlated features, and the outcomes of the rows that share them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from xai_causal.argumentation.feature_attributions import Backing, Fact
from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.data.row_batch import RowBatch, count_lower_cuts, stack_cuts
from xai_causal.data.schema import Schema
from xai_causal.effects.sample import TrainingSample

MIN_EVIDENCE_ROWS = 25  # with fewer rows, a rate has a standard error of up to ten points or more
MAX_DISCRETE_VALUES = 12  # a feature with no more distinct values is matched exactly
QUANTILE_BIN_COUNT = 12  # any other number matches its own bin and the two adjacent bins
LOW_LIFT_THRESHOLD = 0.6  # observed co-occurrence divided by that expected under independence
MISSING_CODE = -9  # both codes are too far from any bin to match it
UNSEEN_LEVEL_CODE = -5
CACHE_SIZE = 100_000

type FeatureCode = tuple[int, int]  # a feature's index, and the code of its level or bin


class Evidence(NamedTuple):
    """The real outcomes of the training rows that are similar in the features `facts`."""

    facts: tuple[str, ...]
    rows: int
    outcome: float  # their rate of the scored class, or their mean outcome, by `sample_weight`
    usual: float  # the same statistic over all rows
    error: float  # the standard error of `outcome`


class ArgumentException(NamedTuple):
    """An attack on the feature `against` of an argument by the outside feature `fact`."""

    kind: Literal["at_odds", "undercut"]
    fact: str
    against: str
    strength: float  # the correlation of the opposing edge, or the interaction effect


class Argument(NamedTuple):
    """A group of correlated features. `weight` is the sum of their direct effects."""

    facts: tuple[str, ...]  # the feature names, strongest first
    weight: float
    error: float
    side: Literal["for", "against"] | None  # None when the weight is negligible
    backing: Literal["confirmed", "redundant", "unconfirmed", "contradicted"]
    exceptions: tuple[ArgumentException, ...] = ()
    evidence: Evidence | None = None
    screened_by: tuple[str, ...] = ()  # for "redundant": that of its first redundant feature


def combine_backings(members: Sequence[Fact]) -> tuple[Backing, tuple[str, ...]]:
    """Return the `backing` and `screened_by` of an argument. `members` is sorted by strength."""
    top = members[0]
    if len(members) == 1 or top.backing == "contradicted":  # then all members are contradicted
        return top.backing, top.screened_by
    backed = [member for member in members if member.backing != "unconfirmed"]
    backed_effect = sum(abs(member.direct) for member in backed)
    if not backed or 2 * backed_effect < sum(abs(member.direct) for member in members):
        return "unconfirmed", ()
    if any(member.backing == "confirmed" for member in backed):
        return "confirmed", ()
    return "redundant", backed[0].screened_by


@dataclass(eq=False)
class SimilarRowIndex:
    """Finds the training rows whose values are similar to those of an explained row."""

    schema: Schema
    bin_edges: np.ndarray  # (features, edges)
    bin_tolerances: Sequence[int]  # by feature: the maximum difference between similar codes
    codes: np.ndarray  # (features, rows)
    outcomes: np.ndarray | None  # (rows, outputs)
    weights: np.ndarray  # (rows,); 0 for a row without an outcome
    mean_outcomes: np.ndarray  # (outputs,)
    feature_names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.feature_names = list(self.schema)
        self.has_low_lift = lru_cache(maxsize=CACHE_SIZE)(self._has_low_lift)
        self.find_evidence = lru_cache(maxsize=CACHE_SIZE)(self._find_evidence)

    def encode_rows(self, rows: RowBatch) -> np.ndarray:
        """Return the level or bin code of each value, with shape (rows, features)."""
        return _encode_rows(rows, self.bin_edges)

    def _match_rows(self, feature_index: int, code: int) -> np.ndarray:
        return np.abs(self.codes[feature_index] - code) <= self.bin_tolerances[feature_index]

    def _has_low_lift(self, first: FeatureCode, second: FeatureCode) -> bool:
        """Return whether two values co-occur far less often than independence predicts."""
        first_mask = self._match_rows(*first)
        second_mask = self._match_rows(*second)
        scaled_joint_count = (first_mask & second_mask).sum() * len(first_mask)
        return bool(scaled_joint_count < LOW_LIFT_THRESHOLD * first_mask.sum() * second_mask.sum())

    def _find_evidence(self, features: Sequence[FeatureCode], output_index: int) -> Evidence | None:
        """Return the evidence for the longest prefix of `features` that enough rows match."""
        if self.outcomes is None:
            return None
        evidence = None
        names: tuple[str, ...] = ()
        row_mask = self.weights > 0
        for feature_index, code in features:
            name = self.feature_names[feature_index]
            row_mask &= self._match_rows(feature_index, code)
            weights = self.weights[row_mask]
            if len(weights) < MIN_EVIDENCE_ROWS or not self.schema[name].is_usable:
                break
            fractions = weights / weights.sum()
            effective_row_count = round(1 / (fractions @ fractions), 6)
            if effective_row_count < MIN_EVIDENCE_ROWS:
                break
            names += (name,)
            outcomes = self.outcomes[row_mask, output_index]
            mean_outcome = np.average(outcomes, weights=weights)
            evidence = Evidence(
                facts=names,
                rows=len(weights),
                outcome=float(mean_outcome),
                usual=float(self.mean_outcomes[output_index]),
                error=float(np.linalg.norm(fractions * (outcomes - mean_outcome))),
            )
        return evidence


def build_similar_row_index(sample: TrainingSample) -> SimilarRowIndex:
    """Bin the features of the training sample and index its rows by their codes."""
    schema = sample.space.schema
    edges_by_feature = []
    bin_tolerances = []
    for name, column in schema.items():
        values = np.empty(0)
        if column.is_ordered:
            values = column.to_float_array(sample.feature_table[name].dropna())
        edges = np.unique(values)
        tolerance = 0
        if len(edges) > MAX_DISCRETE_VALUES:
            edges = compute_quantile_cuts(values, QUANTILE_BIN_COUNT)
            # If many rows share one value, such as zero, adjacent bins are too wide to be similar.
            tolerance = int(len(edges) > QUANTILE_BIN_COUNT // 2)
        edges_by_feature.append(edges)
        bin_tolerances.append(tolerance)

    bin_edges = stack_cuts(edges_by_feature)
    codes = _encode_rows(RowBatch.from_frame(sample.space, sample.data), bin_edges)
    weights = sample.labeled_weights
    mean_outcomes = np.empty(0)
    if sample.outcomes is not None and weights.any():
        mean_outcomes = weights @ np.nan_to_num(sample.outcomes) / weights.sum()
    return SimilarRowIndex(
        schema=schema,
        bin_edges=bin_edges,
        bin_tolerances=bin_tolerances,
        codes=np.ascontiguousarray(codes.T),
        outcomes=sample.outcomes,
        weights=weights,
        mean_outcomes=mean_outcomes,
    )


def _encode_rows(rows: RowBatch, bin_edges: np.ndarray) -> np.ndarray:
    level_codes = np.where(rows.level_codes < 0, UNSEEN_LEVEL_CODE, rows.level_codes)
    bin_codes = count_lower_cuts(rows.matrix, bin_edges)
    codes = np.where(rows.space.domains.is_ordered, bin_codes, level_codes)
    return np.where(np.isnan(rows.matrix), MISSING_CODE, codes).astype(np.int32)
