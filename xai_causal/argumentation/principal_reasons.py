"""What a letter may say: distinct principal reasons, their approved wording, and safe advice."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.feature_attributions import Backing, Fact
from xai_causal.argumentation.letter_context import ValueSide
from xai_causal.attribution.engine import REASON_CODE_COUNT
from xai_causal.counterfactual.result import Change, Edit
from xai_causal.data.schema import Column


class PrincipalReason(NamedTuple):
    """A reason of a letter. It stands for its near-duplicates, and for features with its code."""

    rank: int
    column: str
    includes: tuple[str, ...]  # the weaker features that it stands for
    weight: float  # the sum of their Shapley values and its own
    backing: Backing
    code: str | None  # the approved code from the labels


def select_principal_reasons(explanation: ExplanationData) -> tuple[PrincipalReason, ...]:
    """Return the strongest distinct reasons for the prediction, whatever their backing."""
    context = explanation.context
    facts_by_key: dict[Hashable, list[Fact]] = defaultdict(list)
    for fact in explanation.facts:
        if fact.side == "for":
            facts_by_key[context.letter.reason_keys[fact.column]].append(fact)
    groups = sorted(facts_by_key.values(), key=lambda facts: -abs(_sum_effects(facts)))
    return tuple(
        PrincipalReason(
            rank=rank,
            column=facts[0].column,
            includes=tuple(fact.column for fact in facts[1:]),
            weight=_sum_effects(facts),
            backing=facts[0].backing,
            code=context.letter.codes.get(facts[0].column),
        )
        for rank, facts in enumerate(groups[:REASON_CODE_COUNT], start=1)
    )


def find_value_side(explanation: ExplanationData, fact: Fact) -> ValueSide | None:
    """Return the side of the median on which a feature with approved wording has its value."""
    context = explanation.context
    median = context.letter.medians.get(fact.column)
    if median is None or fact.value is None:
        return None
    number = _to_number(context.schema[fact.column], fact.value)
    if number > median:
        return "high"
    return "low" if number < median else None


def is_unfavorable(explanation: ExplanationData) -> bool:
    """Return whether the favorable outcome is known, and is not this row's."""
    favorable = explanation.context.letter.favorable
    return favorable is not None and explanation.verdict != favorable


def select_advice(explanation: ExplanationData) -> list[Change]:
    """Return the recourse that is actionable, favorable and consistent with the reasons."""
    if not is_unfavorable(explanation):
        return []
    schema = explanation.context.schema
    reason_features = {reason.column for reason in select_principal_reasons(explanation)}
    stated_sides = {
        fact.column: find_value_side(explanation, fact) or fact.standing
        for fact in explanation.facts
        if fact.column in reason_features
    }
    return [
        change
        for change in explanation.recourse or ()
        if change.advice
        and _reaches_favorable(explanation, change)
        and not any(
            _moves_further(edit, schema[edit.column], stated_sides.get(edit.column))
            for edit in change.edits
        )
    ]


def _sum_effects(facts: list[Fact]) -> float:
    return sum(fact.direct for fact in facts)


def _reaches_favorable(explanation: ExplanationData, change: Change) -> bool:
    context = explanation.context
    if context.decision.task != "regression":
        return bool(change.prediction == context.letter.favorable)
    class_index = context.decision.select_class_index(np.array([change.score]))
    return bool(context.decision.class_labels[int(class_index)] == context.letter.favorable)


def _moves_further(edit: Edit, column: Column, side: ValueSide | None) -> bool:
    """Return whether `edit` lowers a value that is called low, or raises one called high."""
    if side is None:
        return False
    before, after = (_to_number(column, value) for value in (edit.before, edit.after))
    return after < before if side == "low" else after > before


def _to_number(column: Column, value: object) -> float:
    return float(column.to_float_array(pd.Series([value]))[0])
