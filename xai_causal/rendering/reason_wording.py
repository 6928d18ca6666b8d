"""Selects the approved sentence for a letter's reason, only where that sentence is true."""

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.argumentation.principal_reasons import find_value_side, is_unfavorable
from xai_causal.rendering.formatting import get_value_label


def select_reason_wording(explanation: ExplanationData, fact: Fact) -> str | None:
    """Return the label `reason` for the value of `fact`, or None if none applies."""
    context = explanation.context
    label = context.labels.columns.get(fact.column)
    if label is None or label.reason is None or isinstance(fact.value, dict):
        return None
    wordings = label.reason if isinstance(label.reason, dict) else {"other": label.reason}
    if wording := get_value_label(wordings, fact.value):
        return wording
    if fact.value is None:
        return None
    if not context.schema[fact.column].is_ordered:
        return wordings.get("other")

    side = find_value_side(explanation, fact)
    if side is None or side in wordings:
        return side and wordings[side]
    # One sentence for all values of a number, such as "The term of {} is long", is taken to be
    # about the values that usually lead to an unfavorable result.
    is_adverse = is_unfavorable(explanation) and side == context.letter.adverse_sides[fact.column]
    return wordings.get("other") if is_adverse else None
