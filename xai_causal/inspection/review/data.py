"""The content of a review, before it is worded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from xai_causal._utils.types import Scalar
from xai_causal.inspection.coverage import ModelPerformance
from xai_causal.inspection.review.drift import Drift
from xai_causal.inspection.review.finding import Finding, FindingKind
from xai_causal.inspection.review.statements import ReviewStatement
from xai_causal.rendering.formatting import ValueFormatter

type UntestedReason = Literal[
    "no_outcomes", "few_outcomes", "uniform_outcomes", "no_fit_outcomes", "same_rows", "few_rows"
]


@dataclass(frozen=True, eq=False, repr=False)
class ReviewData:
    model_name: str
    rows: int
    measured_rows: int  # the size of the sample whose attributions were computed
    accuracy: ModelPerformance | None
    untested: dict[FindingKind, UntestedReason]  # the kinds that these rows could not be tested for
    undecided: tuple[str, ...]  # the features that these rows neither confirm nor reject
    _findings: list[Finding]  # by rank
    _example_ids: Mapping[int, Scalar]  # by row index
    _shares: Mapping[str, float]  # of every feature, in the order of the schema
    _drift: Drift | None
    _cautions: list[ReviewStatement]
    _min_outcome_count: int
    _min_segment_size: int
    _formatter: ValueFormatter
