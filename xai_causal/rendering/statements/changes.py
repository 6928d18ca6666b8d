"""Statements about what-if and recourse results. Values are printed exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.counterfactual.result import Change, Edit
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement


@dataclass(frozen=True)
class WhatIf(Statement):
    """A conditional sentence, followed by a warning if a value is outside the data."""

    change: Change
    is_unchanged: bool  # whether the prediction is that of the original row

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        outcome = _format_outcome(phrases, self.change, has_score=True)
        format_consequence = messages.would_still if self.is_unchanged else messages.would
        consequence = format_consequence(outcome)
        edits = [edit for edit in self.change.edits if not edit.follows]
        if not edits:
            return messages.unchanged(consequence)

        format_condition = messages.were if len(edits) <= 2 else messages.were_briefly
        conditions = [format_condition(*_format_edit_parts(phrases, edit)) for edit in edits]
        premise = phrases.join_phrases(conditions) + _format_side_effects(phrases, self.change)
        sentence = messages.what_if(premise, consequence)
        out_of_range = [edit.column for edit in edits if _is_out_of_range(phrases, edit)]
        if out_of_range:
            return f"{sentence} {messages.beyond_data(phrases.names(out_of_range))}"
        return sentence


@dataclass(frozen=True)
class Advice(Statement):
    """Recourse that sets only actionable features."""

    change: Change
    has_score: bool = True

    def render_text(self, phrases: PhraseFormatter) -> str:
        change = self.change
        # A score holds for one value, so a range is given only without it.
        actions = [
            _format_action(phrases, edit, has_range=not self.has_score)
            for edit in change.edits
            if not edit.follows
        ]
        steps = phrases.join_phrases(actions) + _format_side_effects(phrases, change)
        return phrases.messages.advice(_format_outcome(phrases, change, self.has_score), steps)


@dataclass(frozen=True)
class NoChangeNeeded(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.no_change_needed()


@dataclass(frozen=True)
class NoChangeFound(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.none_found()


def build_what_if(explanation: ExplanationData, change: Change) -> WhatIf:
    if explanation.context.decision.task == "regression":
        is_unchanged = change.score == explanation.score
    else:
        is_unchanged = change.prediction == explanation.prediction
    return WhatIf(change, is_unchanged)


def build_recourse(explanation: ExplanationData, changes: Sequence[Change]) -> list[Statement]:
    """Return one statement per change. Only changes to actionable features are advice."""
    statements: list[Statement] = []
    for change in changes:
        if not change.edits:
            statements.append(NoChangeNeeded())
        elif change.advice:
            statements.append(Advice(change))
        else:
            statements.append(build_what_if(explanation, change))
    return statements or [NoChangeFound()]


def _format_outcome(phrases: PhraseFormatter, change: Change, has_score: bool) -> str:
    messages = phrases.messages
    formatter = phrases.formatter
    score = formatter.score(change.score)
    if formatter.task == "regression":
        return score
    claim = phrases.claim(change.prediction)
    if not has_score or phrases.context.outputs_labels_only:
        return claim

    decision = phrases.context.decision
    if decision.threshold is not None and score == formatter.score(decision.threshold):
        if change.score > decision.threshold:
            score = messages.just_over(score)
        elif change.score < decision.threshold:
            score = messages.just_under(score)
    if change.scored == change.prediction and phrases.has_generic_score_name:
        return messages.with_own_chance(claim, score)
    return messages.with_chance(claim, phrases.score_name(change.scored), score)


def _format_edit_parts(phrases: PhraseFormatter, edit: Edit) -> tuple[str, str, str]:
    """Return the feature's name, its old value and its new value."""

    def format_value(value: object) -> str:
        # A raw string is quoted, since a value such as "own" would read as part of the sentence.
        text = phrases.format_value(edit.column, value, exact=True)
        return phrases.messages.quoted(text) if text == value else text

    return phrases.formatter.name(edit.column), format_value(edit.before), format_value(edit.after)


def _format_action(phrases: PhraseFormatter, edit: Edit, *, has_range: bool) -> str:
    name, before, after = _format_edit_parts(phrases, edit)
    is_quantity = (
        all(type(value) in (int, float) for value in (edit.before, edit.after))
        and phrases.context.schema[edit.column].kind == "number"
        and not phrases.formatter.get_column_label(edit.column).values
    )
    if not is_quantity:
        return phrases.messages.change(name, before, after)
    if has_range:
        after = _add_valid_range(phrases, edit, after)
    if edit.after > edit.before:
        return phrases.messages.increase(name, before, after)
    return phrases.messages.decrease(name, before, after)


def _add_valid_range(phrases: PhraseFormatter, edit: Edit, after: str) -> str:
    """Return the text `after` of a number's new value, with the other values that also work."""
    messages = phrases.messages
    valid_range = edit.valid_range
    if valid_range is None or valid_range.low == valid_range.high:
        return after
    if valid_range.open_ended:
        return messages.or_more(after) if edit.after > edit.before else messages.or_less(after)
    low, high = (phrases.format_value(edit.column, end, exact=True) for end in valid_range[:2])
    return messages.or_within(after, low, high)


def _format_side_effects(phrases: PhraseFormatter, change: Change) -> str:
    """Return clauses for the propagated and the fixed features, each with a leading space."""
    messages = phrases.messages
    propagated = [edit for edit in change.edits if edit.follows]
    certain = [edit for edit in propagated if edit.column not in change.doubtful]
    uncertain = [edit for edit in propagated if edit.column in change.doubtful]
    clauses = []
    if certain:
        clauses.append(messages.followers(_format_new_values(phrases, certain)))
    if uncertain:
        clauses.append(messages.doubtful_followers(_format_new_values(phrases, uncertain)))
    if change.held:
        clauses.append(messages.held(phrases.names(change.held)))
    return "".join(f" {clause}" for clause in clauses)


def _format_new_values(phrases: PhraseFormatter, edits: Sequence[Edit]) -> str:
    names_by_value: dict[str, list[str]] = {}
    for edit in edits:
        name, _, new_value = _format_edit_parts(phrases, edit)
        names_by_value.setdefault(new_value, []).append(name)
    clauses = [
        phrases.messages.follower(phrases.join_phrases(names), value)
        for value, names in names_by_value.items()
    ]
    return phrases.join_phrases(clauses)


def _is_out_of_range(phrases: PhraseFormatter, edit: Edit) -> bool:
    column = phrases.context.schema[edit.column]
    if column.low is None or column.high is None or type(edit.after) not in (int, float):
        return False
    return not column.low <= edit.after <= column.high
