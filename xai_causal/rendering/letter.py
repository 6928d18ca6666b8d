"""Builds the letter style: the decision, its principal reasons and advice, without statistics."""

import datetime
from typing import NamedTuple

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.principal_reasons import select_advice, select_principal_reasons
from xai_causal.rendering.prose import Prose, TextBlock
from xai_causal.rendering.reason_wording import select_reason_wording
from xai_causal.rendering.statements import letter
from xai_causal.rendering.statements.base import Sentence
from xai_causal.rendering.statements.changes import Advice
from xai_causal.rendering.view_model import ExplanationViewModel


class Letterhead(NamedTuple):
    sender: list[str]
    addressee: list[str]
    date: str
    closing: list[str]


def build_letter(view_model: ExplanationViewModel) -> Prose:
    explanation = view_model.explanation
    settings = explanation.context.letter.settings
    messages = view_model.messages
    render_sentence = view_model.render_sentence
    row_name = view_model.phrases.format_row_identifier(explanation.name)
    title = messages.letter_title_for(row_name) if row_name else messages.letter_title()
    heading: str
    if view_model.formatter.task == "regression":
        decision = render_sentence(letter.LetterEstimate(explanation.score))
        heading = render_sentence(letter.LetterEstimateSide(explanation.verdict))
    else:
        decision = render_sentence(letter.LetterDecision(explanation.prediction))
        heading = messages.letter_reasons()

    blocks: list[TextBlock] = [title, decision]
    if settings.role:
        blocks.append(getattr(messages, f"letter_model_{settings.role}")())
    reasons = _build_reasons(view_model)
    blocks += [heading, reasons] if reasons else [render_sentence(letter.LetterNoReason())]
    if imputed := explanation.unknown:
        blocks.append(render_sentence(letter.LetterUnknownFacts(imputed.facts, imputed.ask_next)))

    steps: list[str] = [
        render_sentence(Advice(change, has_score=False)) for change in select_advice(explanation)
    ]
    blocks += [messages.letter_steps(), [*steps, messages.letter_check(), messages.letter_review()]]
    if settings.contact:
        blocks.append(messages.letter_contact(settings.contact))

    texts = (text for block in blocks for text in ([block] if isinstance(block, str) else block))
    return Prose(blocks, [text for text in texts if isinstance(text, Sentence)])


def build_letterhead(view_model: ExplanationViewModel) -> Letterhead | None:
    """Return the addresses and the date, or None if the `letter` settings have none of them."""
    explanation = view_model.explanation
    settings = explanation.context.letter.settings
    if not (settings.sender or settings.addressee or settings.date):
        return None
    sender = (settings.sender or "").strip().splitlines()
    return Letterhead(
        sender=sender,
        addressee=list_addressee_lines(explanation),
        date=_format_date(view_model),
        closing=[view_model.messages.letter_closing(), sender[0]] if sender else [],
    )


def list_addressee_lines(explanation: ExplanationData) -> list[str]:
    values = dict(explanation.name.letter_values)
    columns = explanation.context.letter.settings.addressee
    return [line for column in columns for line in values.get(column, "").splitlines()]


def _build_reasons(view_model: ExplanationViewModel) -> list[str]:
    explanation = view_model.explanation
    sentences: list[str] = []
    for reason in select_principal_reasons(explanation):
        fact = view_model.formatter.facts[reason.column]
        statement = letter.LetterReason(
            rank=reason.rank,
            fact=fact,
            includes=reason.includes,
            wording=select_reason_wording(explanation, fact),
            code=reason.code,
        )
        sentences.append(view_model.render_sentence(statement))
    return sentences


def _format_date(view_model: ExplanationViewModel) -> str:
    """Return the setting `date`, which is a text or a column's name, or else today's date."""
    explanation = view_model.explanation
    date = explanation.context.letter.settings.date
    if date is None:
        today = datetime.date.today()
        return view_model.messages.letter_date(today.day, today.month, today.year)
    return dict(explanation.name.letter_values).get(date, date)
