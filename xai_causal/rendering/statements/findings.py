"""Statements of the full style: reason codes, the class contrast, interactions, paths and links."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement

MAX_PATHS_PER_SOURCE = 2
MAX_CONTRAST_FEATURES = 3
MAX_DISPLAYED_EDGES = 6
MIN_DISPLAYED_CORRELATION = 0.2


@dataclass(frozen=True)
class ReasonRanking(Statement):
    """The strongest features for the prediction, in descending order."""

    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        if not self.features:
            return messages.no_reason_codes()
        ranked_names = [
            messages.ranked(rank, phrases.formatter.name(feature))
            for rank, feature in enumerate(self.features, start=1)
        ]
        return messages.reason_codes(phrases.join_phrases(ranked_names))


@dataclass(frozen=True)
class ReasonTies(Statement):
    """Each feature with those whose effects are within two standard errors of its own."""

    ties: tuple[tuple[str, tuple[str, ...]], ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        clauses = [
            phrases.messages.tie(phrases.formatter.name(feature), phrases.names(others, 2))
            for feature, others in self.ties
        ]
        return phrases.messages.ties("; ".join(clauses))


@dataclass(frozen=True)
class RivalContrast(Statement):
    """The score of `rival`, and each feature's effect on the predicted class minus that on it."""

    rival: Any
    score: float
    differences: tuple[tuple[str, float], ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        formatter = phrases.formatter
        amounts = [
            messages.amount(formatter.name(feature), formatter.effect(difference))
            for feature, difference in self.differences
        ]
        series = phrases.join_phrases(amounts or [messages.nothing()])
        return messages.contrast(phrases.claim(self.rival), formatter.score(self.score), series)


@dataclass(frozen=True)
class PointInteraction(Statement):
    """The interaction of the arguments whose top features are `first` and `second`."""

    first: str
    second: str
    effect: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        formatter = phrases.formatter
        return phrases.messages.interaction(
            formatter.name(self.first), formatter.name(self.second), formatter.effect(self.effect)
        )


@dataclass(frozen=True)
class IndirectEffect(Statement):
    """The part of the effect of the last of `mediators` that `source` causes."""

    source: str
    mediators: tuple[str, ...]
    effect: float
    is_confirmed: bool  # False if the user let a learnt arrow act

    def render_text(self, phrases: PhraseFormatter) -> str:
        formatter = phrases.formatter
        macro = phrases.messages.acts if self.is_confirmed else phrases.messages.may_act
        chain = phrases.messages.chain(tuple(map(formatter.name, self.mediators)))
        effect = formatter.effect(self.effect)
        clause = macro(formatter.name(self.source), chain, effect)
        return phrases.format_sentence(clause, self.source)


@dataclass(frozen=True)
class ValueCorrelation(Statement):
    """Pearson's r between the indicators of two of the row's values."""

    source: Fact
    target: Fact
    correlation: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        macro = messages.goes_with if self.correlation > 0 else messages.seldom_with
        source = phrases.format_noun_phrase(self.source)
        target = phrases.format_noun_phrase(self.target)
        clause = macro(source, target, f"{self.correlation:+.2f}")
        return phrases.format_sentence(clause, self.source.column)


def build_findings(
    formatter: ExplanationFormatter, units_by_feature: Mapping[str, int]
) -> list[Statement]:
    """Return the findings. `units_by_feature` holds the printed effects, in fixed point."""
    explanation = formatter.explanation
    reason_codes = explanation.reason_codes
    statements: list[Statement] = [ReasonRanking(tuple(code.column for code in reason_codes))]
    if ties := tuple((code.column, code.tied_with) for code in reason_codes if code.tied_with):
        statements.append(ReasonTies(ties))
    if contrast := explanation.contrast:
        differences = tuple(contrast.differences.items())[:MAX_CONTRAST_FEATURES]
        statements.append(RivalContrast(contrast.rival, contrast.score, differences))
    for first, second, effect, _ in explanation.interactions:
        if _is_reportable(formatter, effect, first, second):
            statements.append(PointInteraction(first, second, effect))
    return statements + _build_indirect_effects(formatter, units_by_feature)


def build_value_correlations(
    formatter: ExplanationFormatter, argument_indices: Iterable[int]
) -> list[Statement]:
    """Return the strongest edges within the given arguments, and to their exceptions."""
    facts = formatter.facts
    argument_by_feature = {}
    conflicts = set()
    for index in argument_indices:
        argument = formatter.explanation.arguments[index]
        argument_by_feature.update({name: index for name in argument.facts if facts[name].side})
        for exception in argument.exceptions:
            if exception.kind == "at_odds":
                conflicts.add(frozenset((exception.fact, exception.against)))

    edges = []
    for relation in formatter.explanation.framework.relation_records:
        if not relation.r:
            continue
        source = relation.source
        target = relation.target
        is_within_argument = (
            relation.r >= MIN_DISPLAYED_CORRELATION
            and source in argument_by_feature
            and argument_by_feature[source] == argument_by_feature.get(target)
        )
        if is_within_argument or frozenset((source, target)) in conflicts:
            edges.append(ValueCorrelation(facts[source], facts[target], relation.r))

    def compute_importance(edge: ValueCorrelation) -> int:
        total_effect = abs(edge.source.direct) + abs(edge.target.direct)
        return formatter.to_fixed_point(abs(edge.correlation) * total_effect)

    return list(sorted(edges, key=compute_importance, reverse=True)[:MAX_DISPLAYED_EDGES])


def _build_indirect_effects(
    formatter: ExplanationFormatter, units_by_feature: Mapping[str, int]
) -> list[Statement]:
    """Return the paths whose effect is part of their mediator's figure."""
    effects_by_source: dict[str, list[Statement]] = {}
    for path in formatter.explanation.paths:
        if not _is_reportable(formatter, path.flow, path.source, *path.through):
            continue
        units = formatter.to_fixed_point(path.flow)
        if units_by_feature.get(path.through[-1], 0) / units >= 1:
            effect = IndirectEffect(path.source, path.through, path.flow, path.certain)
            effects_by_source.setdefault(path.source, []).append(effect)
    return [
        effect
        for effects in effects_by_source.values()
        for effect in effects[:MAX_PATHS_PER_SOURCE]
    ]


def _is_reportable(formatter: ExplanationFormatter, effect: float, *feature_names: str) -> bool:
    """Return whether `effect` is nonzero when rounded and involves no protected feature."""
    is_unprotected = formatter.context.protected_features.isdisjoint(feature_names)
    return is_unprotected and formatter.to_fixed_point(effect) != 0
