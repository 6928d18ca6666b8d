"""Statements about one argument: its features, effect, backing, evidence and exceptions."""

from collections.abc import Iterable
from dataclasses import dataclass

from xai_causal.argumentation.arguments import Argument, ArgumentException
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.models.scale import from_scale
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement, count_words

# An interaction takes half its size from each of its two arguments. It is material if it is this
# large relative to the attacked argument, and to the sum of the absolute weights of all arguments.
MIN_UNDERCUT_WEIGHT_FRACTION = 0.5
MIN_UNDERCUT_TOTAL_FRACTION = 0.1
MAX_NAMED_REMAINDER = 2
MAX_REMAINDER_WORDS = 9


@dataclass(frozen=True)
class ArgumentFacts(Statement):
    """The values of an argument's strongest features, and the count of its other features."""

    facts: tuple[Fact, ...]
    omitted_count: int

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.format_sentence(self.format_clause(phrases), self.facts[0].column)

    def format_clause(self, phrases: PhraseFormatter) -> str:
        return phrases.format_argument_clause(self.facts, self.omitted_count)


@dataclass(frozen=True)
class Effect(Statement):
    """The sum of the Shapley values of `features`, in fixed point."""

    features: tuple[str, ...]
    units: int

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.formatter.signed(self.units)


@dataclass(frozen=True)
class Remainder(Statement):
    """The model's features that are in no displayed argument."""

    features: tuple[str, ...]
    unknown_count: int
    has_points: bool

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        count = len(self.features)
        if self.unknown_count:
            return messages.unknown_rest(self.unknown_count, count - self.unknown_count)
        if count <= MAX_NAMED_REMAINDER:
            names = phrases.names(self.features)
            if count == 1 or count_words([names]) <= MAX_REMAINDER_WORDS:
                return messages.named_rest(names, count)
        return messages.rest(count) if self.has_points else messages.only_rest(count)


@dataclass(frozen=True)
class Unconfirmed(Statement):
    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.unconfirmed()


@dataclass(frozen=True)
class Contradicted(Statement):
    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.contradicted()


@dataclass(frozen=True)
class ContradictedRemainder(Statement):
    """The contradicted features that are in no displayed argument."""

    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.contradicted_rest(phrases.names(self.features, 1))


@dataclass(frozen=True)
class Redundant(Statement):
    """`feature` is associated with the outcome, but not conditionally on `screened_by`."""

    feature: str
    screened_by: tuple[str, ...]  # empty if they may not be named

    def render_text(self, phrases: PhraseFormatter) -> str:
        name = phrases.formatter.name(self.feature)
        if self.screened_by:
            names = phrases.names(self.screened_by, 2)
            clause = phrases.messages.redundant(name, names, len(self.screened_by))
        else:
            clause = phrases.messages.redundant_given_others(name)
        return phrases.format_sentence(clause, self.feature)


@dataclass(frozen=True)
class ConfirmedGivenOthers(Statement):
    """The adjusted effect of `features` agrees with the model, and the unadjusted one does not."""

    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.confirmed_given_others()


@dataclass(frozen=True)
class SimilarCases(Statement):
    """The mean outcome of the training rows that resemble this row in `features`."""

    features: tuple[str, ...]
    row_count: int
    outcome: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        is_regression = phrases.formatter.task == "regression"
        macro = messages.evidence_mean if is_regression else messages.evidence_rate
        return macro(f"{self.row_count:,}", phrases.formatter.format_outcome(self.outcome))


@dataclass(frozen=True)
class AtOdds(Statement):
    """`facts` oppose the argument of `features`, and rarely co-occur with its values."""

    features: tuple[str, ...]
    facts: tuple[Fact, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.at_odds(phrases.format_clauses(self.facts))


@dataclass(frozen=True)
class Undercut(Statement):
    """The arguments that `facts` lead interact with the argument of `features`, and weaken it."""

    features: tuple[str, ...]
    facts: tuple[Fact, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.undercut(phrases.format_clauses(self.facts))


def list_model_facts(formatter: ExplanationFormatter, argument: Argument) -> list[Fact]:
    """Return the features of `argument` that the model reads. Every count of facts uses these."""
    facts = (formatter.facts[name] for name in argument.facts)
    return [fact for fact in facts if fact.read]


def build_argument_facts(
    formatter: ExplanationFormatter, argument: Argument, max_features: int
) -> ArgumentFacts:
    """Name up to `max_features` features on the argument's side, or one more if it is the last."""
    top, *others = facts = list_model_facts(formatter, argument)
    named = [top, *(other for other in others if other.side == argument.side)]
    if max_features == 1 or len(facts) > max_features + 1:
        named = named[:max_features]
    return ArgumentFacts(tuple(named), len(facts) - len(named))


def has_printed_backing(context: ExplanationContext, argument: Argument) -> bool:
    """Return False without outcomes, and for a protected feature, which gets no verdict."""
    return context.has_outcomes and argument.facts[0] not in context.protected_features


def build_backing(formatter: ExplanationFormatter, argument: Argument) -> Statement | None:
    """Return the verdict on an argument that the data does not confirm."""
    context = formatter.context
    if not has_printed_backing(context, argument):
        return None
    match argument.backing:
        case "unconfirmed":
            return Unconfirmed(argument.facts)
        case "contradicted":
            return Contradicted(argument.facts)
        case "redundant":
            facts = (formatter.facts[name] for name in argument.facts)
            fact = next(fact for fact in facts if fact.backing == "redundant")
            # No sentence may present a protected feature as associated with another feature.
            is_nameable = context.protected_features.isdisjoint(fact.screened_by)
            return Redundant(fact.column, fact.screened_by if is_nameable else ())
    return None


def build_remainder_backing(
    formatter: ExplanationFormatter, facts: Iterable[Fact]
) -> list[Statement]:
    protected_features = formatter.context.protected_features
    features = tuple(
        fact.column
        for fact in facts
        if fact.backing == "contradicted" and fact.column not in protected_features
    )
    return [ContradictedRemainder(features)] if features else []


def build_evidence(formatter: ExplanationFormatter, argument: Argument) -> Statement | None:
    """Return the outcomes of similar rows, if they visibly bear out the argument's backing."""
    evidence = argument.evidence
    if evidence is None or argument.backing not in ("confirmed", "contradicted"):
        return None
    difference = evidence.outcome - evidence.usual
    if abs(difference) <= 2 * evidence.error:
        return None
    is_confirmed = argument.backing == "confirmed"
    if (difference * argument.weight > 0) != is_confirmed:
        return ConfirmedGivenOthers(argument.facts) if is_confirmed else None

    # A reader compares the figure with the printed baseline, which is not the mean outcome.
    decision = formatter.context.decision
    if not decision.has_margin_scores:
        baseline = float(from_scale(formatter.explanation.baseline, decision.scale))
        is_alike = formatter.format_outcome(evidence.outcome) == formatter.format_outcome(baseline)
        if is_alike or (evidence.outcome - baseline) * difference <= 0:
            return None
    return SimilarCases(evidence.facts, evidence.rows, evidence.outcome)


def select_exceptions(formatter: ExplanationFormatter) -> dict[int, list[ArgumentException]]:
    """Return the material exceptions by argument index. A pair is listed under the stronger one."""
    explanation = formatter.explanation
    total_weight = sum(abs(argument.weight) for argument in explanation.arguments)
    exceptions_by_index = {}
    reported_pairs: set[tuple[str, str]] = set()
    for index in explanation.debate.leading:
        argument = explanation.arguments[index]
        min_undercut = max(
            MIN_UNDERCUT_WEIGHT_FRACTION * abs(argument.weight),
            MIN_UNDERCUT_TOTAL_FRACTION * total_weight,
        )
        exceptions = [
            exception
            for exception in argument.exceptions
            if (exception.fact, exception.against) not in reported_pairs
            and (exception.kind == "at_odds" or abs(exception.strength) >= min_undercut)
        ]
        reported_pairs.update((exception.against, exception.fact) for exception in exceptions)
        exceptions_by_index[index] = exceptions
    return exceptions_by_index


def build_exceptions(
    formatter: ExplanationFormatter, argument: Argument, exceptions: list[ArgumentException]
) -> list[Statement]:
    statements: list[Statement] = []
    for kind, statement_type in (("at_odds", AtOdds), ("undercut", Undercut)):
        names = dict.fromkeys(exception.fact for exception in exceptions if exception.kind == kind)
        if names:
            facts = tuple(formatter.facts[name] for name in names)
            statements.append(statement_type(argument.facts, facts))
    return statements
