"""Records of one row's feature attributions, and the reason codes that rank them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from xai_causal.attribution.engine import REASON_CODE_COUNT

type Side = Literal["for", "against"]
type Backing = Literal["confirmed", "redundant", "unconfirmed", "contradicted"]


class Fact(NamedTuple):
    """The value and attribution of one feature in one row. Effects are in units of the score."""

    column: str
    value: Any
    direct: float  # the Shapley value
    error: float  # the standard error of `direct`
    total: float  # `direct` plus the indirect effects through the feature's children in the graph
    read: bool  # whether the feature is an input of the model
    side: Literal["for", "against"] | None  # None when the effect is negligible
    unusual: Literal["unseen", "outside", "missing"] | None  # compared with the training data
    backing: Literal["confirmed", "redundant", "unconfirmed", "contradicted"]
    standing: Literal["low", "high"] | None  # set for a number in an outer quartile
    known: bool = True  # if False, `direct` is the mean over imputed values
    screened_by: tuple[str, ...] = ()  # for "redundant": the features given which it adds nothing


class EffectPath(NamedTuple):
    """The indirect effect of `source` along a causal path that ends at an input of the model."""

    source: str
    through: tuple[str, ...]
    flow: float
    share: float  # the fraction of the source's absolute direct and indirect effects
    certain: bool  # False when the direction of an edge on the path was learnt from data


class ReasonCode(NamedTuple):
    """One of the strongest features for the prediction."""

    rank: int
    column: str
    direct: float
    tied_with: tuple[str, ...]  # lower-ranked features within two standard errors


class ProxyEffect(NamedTuple):
    """The part of a feature's effect that is associated with a protected feature."""

    column: str
    effect: float


class ProtectedEffect(NamedTuple):
    """The effect of a protected feature and its proxies. `direct` is None when negligible."""

    column: str
    direct: float | None
    proxies: tuple[ProxyEffect, ...]


class ClassContrast(NamedTuple):
    """Each feature's contribution to the score of the predicted class minus that of `rival`."""

    rival: Any
    score: float
    baseline: float
    differences: Mapping[str, float]


class Interaction(NamedTuple):
    """The interaction effect of two arguments, which are named by their top features."""

    first: str
    second: str
    effect: float
    error: float


def build_reason_codes(attributions: Sequence[Fact]) -> tuple[ReasonCode, ...]:
    """Return the strongest features for the prediction. `attributions` is sorted by strength."""
    reasons = [attribution for attribution in attributions if attribution.side == "for"]
    reason_codes = []
    for rank, reason in enumerate(reasons[:REASON_CODE_COUNT], start=1):
        tied = tuple(other.column for other in reasons[rank:] if _are_effects_tied(reason, other))
        reason_codes.append(ReasonCode(rank, reason.column, reason.direct, tied))
    return tuple(reason_codes)


def _are_effects_tied(first: Fact, second: Fact) -> bool:
    tolerance = 1e-9 * abs(first.direct) + 2 * math.hypot(first.error, second.error)
    return abs(first.direct - second.direct) <= tolerance
