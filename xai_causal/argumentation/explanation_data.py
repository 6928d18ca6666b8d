"""The immutable data of one explanation, and the context that explanations share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xai_causal._utils.deferred import Deferred
from xai_causal.argumentation.ablation import AblationTable
from xai_causal.argumentation.arguments import Argument
from xai_causal.argumentation.debate import Debate, Dissent
from xai_causal.argumentation.feature_attributions import (
    ClassContrast,
    EffectPath,
    Fact,
    Interaction,
    ProtectedEffect,
    ReasonCode,
    build_reason_codes,
)
from xai_causal.argumentation.framework import ArgumentationFramework
from xai_causal.argumentation.letter_context import LetterContext
from xai_causal.counterfactual.imputation import ImputationSummary
from xai_causal.counterfactual.result import Change
from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.data.schema import Schema
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.models.decision import DecisionRule
from xai_causal.models.default_forest import ValidationScore
from xai_causal.persistence.provenance import Provenance
from xai_causal.settings import Labels


@dataclass(frozen=True)
class ExplanationContext:
    """The settings and metadata that all explanations of one explainer share."""

    target: str
    has_named_target: bool  # False when `target` is a default name, such as "y"
    decision: DecisionRule
    outputs_labels_only: bool
    has_outcomes: bool  # whether `y` was given at fit, which backing requires
    reference_row_count: int
    comparison_group_label: str | None  # "" for an unlabeled group, None without a group
    schema: Schema  # covers the features and the columns of feature groups
    feature_names: tuple[str, ...]
    left_out: Mapping[str, str]  # the reason for each excluded column
    leaks: tuple[tuple[str, ...], ...]  # each is a feature, or a pair, that gives the outcome away
    protected_features: frozenset[str]  # includes the features equivalent to a protected one
    validation: ValidationScore | None
    identifier_columns: tuple[str, ...]  # columns that identify rows and are not features
    labels: Labels
    letter: LetterContext
    template_directory: str | None
    deferred_provenance: Deferred[Provenance] = field(compare=False)

    @property
    def provenance(self) -> Provenance:
        return self.deferred_provenance.get_value()

    @property
    def leaking_features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for leak in self.leaks for name in leak))


@dataclass(frozen=True, repr=False)
class ExplanationData:
    """The attributions, arguments and debate of one prediction."""

    name: RowIdentifier
    prediction: Any
    verdict: Any  # the claim that the grounded extension accepts
    score: float
    baseline: float
    scored: Any  # the class whose probability `score` is; None for regression
    margin: float  # the predicted class's score minus that of the runner-up
    facts: tuple[Fact, ...]  # strongest first
    arguments: tuple[Argument, ...]  # strongest first
    debate: Debate
    dissent: Dissent | None
    paths: tuple[EffectPath, ...]
    interactions: tuple[Interaction, ...]
    protected: tuple[ProtectedEffect, ...]
    contrast: ClassContrast | None
    unknown: ImputationSummary | None
    broken_rules: tuple[str, ...]  # the names of the constraints that the row violates
    framework: ArgumentationFramework = field(compare=False)
    context: ExplanationContext = field(compare=False)
    what_if: Change | None = None
    recourse: tuple[Change, ...] | None = None  # None when no search was requested
    # These call the model when a page or the full style first reads them.
    deferred_ablations: Deferred[AblationTable | None] | None = field(default=None, compare=False)
    deferred_ranges: Deferred[list[StableRange] | None] | None = field(default=None, compare=False)
    # The keywords of `explain` that were given, as JSON-compatible values.
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def get_ablations(self) -> AblationTable:
        """Return the outcome without each set of arguments that a page can strike."""
        return (self.deferred_ablations and self.deferred_ablations.get_value()) or {}

    def get_stable_ranges(self) -> Sequence[StableRange]:
        """Return the stable range of the top feature of each leading argument."""
        return (self.deferred_ranges and self.deferred_ranges.get_value()) or ()

    @property
    def id(self) -> Any:
        return self.name.id

    @property
    def title(self) -> str | None:
        return self.name.title

    @property
    def provenance(self) -> Provenance:
        return self.context.provenance

    @property
    def threshold(self) -> float | None:
        return self.context.decision.threshold

    @property
    def reason_codes(self) -> tuple[ReasonCode, ...]:
        return build_reason_codes(self.facts)
