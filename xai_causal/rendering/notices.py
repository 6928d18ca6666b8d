"""The checks of a letter before it is sent. They are for its sender, never for its addressee."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.principal_reasons import (
    PrincipalReason,
    select_advice,
    select_principal_reasons,
)
from xai_causal.rendering.reason_wording import select_reason_wording

type NoticeKind = Literal[
    "protected", "unconfirmed", "forbidden", "missing_wording", "missing_addressee", "no_advice"
]


class Notice(NamedTuple):
    kind: NoticeKind
    fact: str | None  # the feature or column concerned
    message: str


def build_notices(explanation: ExplanationData) -> tuple[Notice, ...]:
    context = explanation.context
    messages = get_message_catalog("explanation", context.template_directory)
    facts = {fact.column: fact for fact in explanation.facts}
    reasons = select_principal_reasons(explanation)
    notices = [
        Notice("protected", name, messages.notice(name))
        for name in _iter_features(reasons)
        if name in context.protected_features
    ]
    notices += [
        Notice("forbidden", name, messages.notice_forbidden(name))
        for name in _iter_features(reasons)
        if name in context.letter.forbidden_features
    ]
    for reason in reasons:
        name = reason.column
        if reason.backing != "confirmed":
            cause = reason.backing if context.has_outcomes else "untested"
            notices.append(Notice("unconfirmed", name, getattr(messages, f"notice_{cause}")(name)))
        if select_reason_wording(explanation, facts[name]) is None:
            notices.append(Notice("missing_wording", name, messages.notice_wording(name)))

    addressee_columns = context.letter.settings.addressee
    if addressee_columns and not dict(explanation.name.letter_values).get(addressee_columns[0]):
        column = addressee_columns[0]
        notices.append(Notice("missing_addressee", column, messages.notice_addressee(column)))
    if macro_name := _find_cause_of_no_advice(explanation):
        notices.append(Notice("no_advice", None, getattr(messages, macro_name)()))
    return tuple(notices)


def render_protected_notice(explanation: ExplanationData) -> str | None:
    """Return one warning that names all protected features among the reasons, if there are any."""
    context = explanation.context
    if not context.protected_features:
        return None
    features = _iter_features(select_principal_reasons(explanation))
    names = [name for name in features if name in context.protected_features]
    messages = get_message_catalog("explanation", context.template_directory)
    return messages.notice(", ".join(names)) if names else None


def _iter_features(reasons: tuple[PrincipalReason, ...]) -> Iterator[str]:
    for reason in reasons:
        yield reason.column
        yield from reason.includes


def _find_cause_of_no_advice(explanation: ExplanationData) -> str | None:
    """Return the macro that says why the letter lacks advice, or None if it has or needs none."""
    letter_context = explanation.context.letter
    if letter_context.favorable is None:
        return "notice_no_favorable"
    if explanation.verdict == letter_context.favorable or select_advice(explanation):
        return None
    if not letter_context.has_actionable_features:
        return "notice_no_actionable"
    return "notice_no_search" if explanation.recourse is None else "notice_no_change"
