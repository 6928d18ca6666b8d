"""Warnings about imputed or unusual values, constraints, target leakage and protected features."""

from dataclasses import dataclass

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement

MAX_DISPLAYED_VIOLATIONS = 2


@dataclass(frozen=True)
class ImputedRange(Statement):
    """The range of the score over the imputations of the unknown `features`."""

    features: tuple[str, ...]
    low: float
    high: float
    next_feature: str

    def render_text(self, phrases: PhraseFormatter) -> str:
        names = phrases.names(self.features, 2)
        low = phrases.formatter.score(self.low)
        high = phrases.formatter.score(self.high)
        if low == high:
            return phrases.messages.unknown_idle(names, len(self.features))
        next_feature = phrases.formatter.name(self.next_feature)
        return phrases.messages.unknown(names, len(self.features), low, high, next_feature)


@dataclass(frozen=True)
class UnusualValues(Statement):
    flag: str  # "unseen", "outside" or "missing"
    facts: tuple[Fact, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        if len(self.facts) > 1:
            names = phrases.names([fact.column for fact in self.facts], 2)
            return getattr(phrases.messages, f"cautions_{self.flag}")(names)
        (fact,) = self.facts
        macro = getattr(phrases.messages, f"caution_{self.flag}")
        return macro(phrases.formatter.name(fact.column), phrases.shown(fact))


@dataclass(frozen=True)
class BrokenRule(Statement):
    rule: str

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.caution_rule(self.rule)


@dataclass(frozen=True)
class TargetLeak(Statement):
    """Each of `features` alone all but determines the outcome."""

    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.caution_leak(phrases.names(self.features))


@dataclass(frozen=True)
class JointTargetLeak(Statement):
    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.caution_joint_leak(phrases.names(self.features))


@dataclass(frozen=True)
class ProtectedUse(Statement):
    """Names only columns, so that no sentence links the protected value to another feature."""

    feature: str
    usage: str  # "counts", "idle" or "unread"
    proxies: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        usage = getattr(messages, f"protected_{self.usage}")(phrases.formatter.name(self.feature))
        if not self.proxies:
            return f"{usage} {messages.no_proxy()}"
        return f"{usage} {messages.proxies(phrases.names(self.proxies))}"


def build_cautions(explanation: ExplanationData) -> list[Statement]:
    statements: list[Statement] = []
    leaks = explanation.context.leaks
    if leaking_features := tuple(leak[0] for leak in leaks if len(leak) == 1):
        statements.append(TargetLeak(leaking_features))
    statements += [JointTargetLeak(leak) for leak in leaks if len(leak) > 1][:1]
    if imputed := explanation.unknown:
        statements.append(ImputedRange(imputed.facts, imputed.low, imputed.high, imputed.ask_next))
    unusual_facts = [fact for fact in explanation.facts if fact.unusual]
    for flag in ("unseen", "outside", "missing"):
        if facts := tuple(fact for fact in unusual_facts if fact.unusual == flag):
            statements.append(UnusualValues(flag, facts))
    statements += map(BrokenRule, explanation.broken_rules[:MAX_DISPLAYED_VIOLATIONS])
    return statements


def build_protected_uses(explanation: ExplanationData) -> list[Statement]:
    statements: list[Statement] = []
    for effect in explanation.protected:
        if effect.direct is not None:
            usage = "counts"
        elif any(fact.read for fact in explanation.facts if fact.column == effect.column):
            usage = "idle"
        else:
            usage = "unread"
        proxies = tuple(proxy.column for proxy in effect.proxies)
        statements.append(ProtectedUse(effect.column, usage, proxies))
    return statements
