"""The data of a difference between two scores of one case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from xai_causal._utils.deferred import Deferred
from xai_causal._utils.types import JsonObject
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.models.decision import DecisionRule
from xai_causal.persistence.provenance import Provenance

type Role = Literal["champion", "challenger"]
type Reader = Role | Literal["both", "neither"]  # the models that read a feature
type DeferredProvenances = Mapping[Role, Deferred[Provenance]]


class ScoredSide(NamedTuple):
    """One version of the row, or one model."""

    decision: DecisionRule
    outputs: tuple[float, ...]
    class_index: int
    identifier: RowIdentifier

    def get_prediction(self) -> Any:
        return self.decision.get_prediction(self.class_index, self.outputs[0])


class FeatureChange(NamedTuple):
    fact: str
    before: Any
    after: Any
    effect: float
    error: float  # the standard error of `effect`
    read_by: Reader
    unusual: tuple[str | None, str | None] = (None, None)  # as `RowBatch.flag_unusual_values`


@dataclass(frozen=True, eq=False, repr=False)
class ScoreChangeData:
    """Scores and effects are on the scale of the attributions, as those of an explanation."""

    between: Literal["rows", "models"]
    baseline_effect: float  # the difference between the baselines of two models
    _before: ScoredSide
    _after: ScoredSide
    _output_index: int
    _changes: tuple[FeatureChange, ...]  # of the features that differ; largest effect first
    _feature_names: tuple[str, ...]
    _context: ExplanationContext
    _deferred_provenances: DeferredProvenances | None = None  # only between two models

    @property
    def score_before(self) -> float:
        return self._before.outputs[self._output_index]

    @property
    def score_after(self) -> float:
        return self._after.outputs[self._output_index]

    @property
    def prediction_before(self) -> Any:
        return self._before.get_prediction()

    @property
    def prediction_after(self) -> Any:
        return self._after.get_prediction()

    @property
    def scored(self) -> Any:
        """The class that both scores refer to, or None for a regression."""
        return self._context.decision.get_scored_class(self._output_index)


def serialize_provenances(provenances: DeferredProvenances) -> JsonObject:
    return {role: deferred.get_value()._asdict() for role, deferred in provenances.items()}


def have_comparable_decisions(first: DecisionRule, second: DecisionRule) -> bool:
    """Return whether both decide the same question. Regressions need one threshold by the user."""
    if first.task != "regression":
        return True
    return first.has_user_threshold and first.threshold == second.threshold
