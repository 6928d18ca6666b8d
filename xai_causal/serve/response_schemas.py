"""The response schemas that OpenAPI publishes. Their names and docstrings appear in it."""

# The TypedDicts are built at run time, so mypy cannot check them as types.
# mypy: disable-error-code="valid-type"

from typing import Any, get_type_hints

from pydantic import BaseModel, Field

from xai_causal.argumentation.feature_attributions import Fact, ReasonCode
from xai_causal.counterfactual.result import Edit, ValueRange
from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.persistence.provenance import Provenance
from xai_causal.serve.request_types import RuntimeType, build_typed_dict


def _convert_to_typed_dict(record_class: type) -> RuntimeType:
    return build_typed_dict(record_class.__name__, get_type_hints(record_class), extra="ignore")


_Reason = _convert_to_typed_dict(Fact)
_ReasonCode = _convert_to_typed_dict(ReasonCode)
_Provenance = _convert_to_typed_dict(Provenance)
_ValueRange = _convert_to_typed_dict(ValueRange)
StableRangeRecord = _convert_to_typed_dict(StableRange)
_Edit = build_typed_dict(
    "Edit", get_type_hints(Edit) | {"valid_range": _ValueRange | None}, extra="ignore"
)


class Change(BaseModel):
    edits: list[_Edit]
    prediction: Any
    score: float
    scored: Any
    advice: bool


class Ablation(BaseModel):
    facts: list[str]
    prediction: Any
    score: float
    error: float = Field(description="The standard error of `score`.")
    scored: Any
    verdict: Any = Field(description="Null if the score is within two standard errors of a tie.")
    original_verdict: Any


class Explanation(BaseModel, extra="allow"):
    """The main keys of `Explanation.to_dict()`."""

    id: Any
    title: str | None
    prediction: Any
    verdict: Any
    score: float
    baseline: float
    threshold: float | None
    reasons: list[_Reason]
    reason_codes: list[_ReasonCode]
    arguments: list[dict[str, Any]]
    debate: dict[str, Any]
    framework: dict[str, Any]
    unknown: dict[str, Any] | None
    what_if: Change | None
    recourse: list[Change] | None
    options: dict[str, Any]
    provenance: _Provenance


class FeatureChange(BaseModel):
    fact: str
    before: Any
    after: Any
    effect: float
    error: float


class ScoreChange(BaseModel):
    """`baseline_effect` and the effects add up to `score_after` less `score_before`."""

    between: str
    scale: str
    scored: Any
    score_before: float
    score_after: float
    prediction_before: Any
    prediction_after: Any
    baseline_effect: float
    effects: list[FeatureChange]
    provenance: _Provenance


class Problem(BaseModel):
    detail: str
    field: str | None = Field(None, description="The column or key at fault.")
    row: int | None = Field(None, description="Its row's index in `rows`, from 0.")
