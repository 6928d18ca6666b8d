"""Immutable records of a comparison with SHAP. docs/shap.md defines each metric.

The field names of the named tuples are also the keys of `Comparison.to_dict`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from xai_causal.argumentation.feature_attributions import EffectPath
from xai_causal.explain.result import Explanation

type BetterMethod = Literal["ours", "shap", "level"]  # "level" is a tie
type FaithfulnessTest = Literal["deletion", "insertion"]
type FeatureOrder = Literal["direct", "shap", "random"]


class AttributionPair(NamedTuple):
    """Both methods' attributions for one feature of one row, with their ranges across seeds."""

    column: str
    value: object
    shap: float
    direct: float
    error: float  # the standard error of `direct`
    total: float
    shap_range: tuple[float, float]
    direct_range: tuple[float, float]


class Difference(NamedTuple):
    """One difference between a row's explanation and its SHAP values.

    `amount` is `total - direct` for "upstream", the interaction effect for "interaction", and
    `direct - shap` otherwise. An "unexplained" difference exceeds the estimated sampling error.
    """

    kind: Literal["upstream", "interaction", "sampling", "unexplained"]
    column: str
    amount: float
    paths: tuple[EffectPath, ...] = ()
    partner: str | None = None  # the other column of an interaction


class Agreement(NamedTuple):
    """The agreement of direct or total effects with SHAP. An undefined metric is None."""

    rank: float | None  # mean Spearman correlation of the absolute values
    sign: float | None  # fraction of attributions with equal sign
    top: float | None  # mean top-k overlap
    gap: float | None  # relative L1 distance


class MetricComparison(NamedTuple):
    """The value of one metric for this library (`ours`) and for shap."""

    name: str
    ours: float
    shap: float
    better: BetterMethod


class FaithfulnessCurve(NamedTuple):
    """A deletion or insertion curve for one ordering of the features."""

    test: FaithfulnessTest
    order: FeatureOrder
    columns: tuple[int, ...]  # number of features deleted or inserted at each step
    leads: tuple[float, ...]  # mean margin over the baseline at each step


@dataclass(frozen=True, repr=False)
class RowComparison:
    """The attributions of both methods for one row, and the differences between them."""

    explanation: Explanation
    shap_baseline: float
    attribution_pairs: tuple[AttributionPair, ...]  # sorted by descending absolute value
    differences: tuple[Difference, ...]

    @property
    def id(self) -> Hashable:
        return self.explanation.id

    @property
    def values(self) -> pd.DataFrame:
        """The attributions of both methods, indexed by feature."""
        frame = pd.DataFrame(
            self.attribution_pairs, columns=AttributionPair._fields, dtype=object
        ).set_index("column")
        return frame.astype(dict.fromkeys(["shap", "direct", "error", "total"], float))

    def __repr__(self) -> str:
        return f"RowComparison(id={self.id!r}, {len(self.differences)} differences)"


@dataclass(frozen=True, repr=False)
class ComparisonData:
    """The per-row results and aggregate metrics of a comparison with SHAP."""

    rows: tuple[RowComparison, ...]
    agreements: Mapping[str, Agreement]  # keyed by "direct" and "total"
    metrics: tuple[MetricComparison, ...]
    lines: tuple[FaithfulnessCurve, ...]  # templates read the curves under this name
    seeds: int
    top: int  # the k of top-k
    shap_version: str
    shap_algorithm: str
    background_rows: int
