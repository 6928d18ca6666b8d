"""What-if and recourse sentences, against the real model on the row that they describe."""

import re

import pandas as pd

from tests.oracle.checks import register_check
from tests.oracle.reading import (
    FIGURE_PATTERN,
    match_template,
    parse_figure,
    read_template,
    require,
    require_value,
)

VALUE_PATTERN = rf"“.*?”|true|false|missing|{FIGURE_PATTERN}"


def read_changed_row(story, text, edits):
    """Return the row with each edited feature set to the new value that `text` gives it."""
    row = story.truth.row
    for edit in edits:
        name = re.escape(edit.column)
        match = re.search(
            rf"(?<!\w){name} (?:were (?P<new>{VALUE_PATTERN})"
            rf"(?: instead of (?P<old>{VALUE_PATTERN}))?"
            rf"|from (?P<start>{VALUE_PATTERN}) to (?P<end>{VALUE_PATTERN}))"
            rf"|(?<!\w){name}(?:(?:, | and ).*?)? to (?P<follower>{VALUE_PATTERN})",
            text,
        )
        require(match, f"the change of {edit.column} is not printed")
        require_value(match["new"] or match["end"] or match["follower"], edit.after)
        if old_value := match["old"] or match["start"]:
            require_value(old_value, story.truth.get_value(edit.column))
        if verb := re.search(rf"(raise|lower) {name} from", text):
            is_increase = edit.after > story.truth.get_value(edit.column)
            require(is_increase == (verb[1] == "raise"), f"{verb[0]} has the wrong direction")
        dtype = None if isinstance(edit.after, float) else row[edit.column].dtype
        row = row.assign(**{edit.column: pd.Series([edit.after], index=row.index, dtype=dtype)})
    return row


def require_outcome(story, text, row):
    case = story.case
    true_claim, scores = case.predict_row(row)
    if not case.classes:
        story.require_score(text, scores[0])
        return
    claim_text, _, score_text = re.sub(r"just (over|under) ", "", text).partition(" (")
    claim = story.read_claim(claim_text)
    require(claim == true_claim, f"the model predicts {true_claim}")
    if not score_text:
        return
    scored = claim
    figure = score_text.removesuffix(")")
    if groups := match_template("[chance of|score for] {claim}: {figure}", figure):
        scored = story.read_claim(groups[1])
        figure = groups[2]
    require(len(case.classes) > 2 or scored == case.classes[1], "the score is another class's")
    story.require_score(figure, scores[case.get_output_index(scored)])


def list_range_values(story, text, edit):
    """Return values of the table within the range that `text` gives for `edit`, if it gives one."""
    match = re.search(
        rf"(?<!\w){re.escape(edit.column)} from {FIGURE_PATTERN} to {FIGURE_PATTERN}"
        rf"(?: or (?P<side>more|less)"
        rf"| \(anything between (?P<low>{FIGURE_PATTERN}) and (?P<high>{FIGURE_PATTERN}))",
        text,
    )
    if not match:
        return []
    column = story.case.X[edit.column].dropna()
    if match["side"]:
        inside = column >= edit.after if match["side"] == "more" else column <= edit.after
    else:
        inside = column.between(parse_figure(match["low"]).value, parse_figure(match["high"]).value)
    return column[inside].quantile([0, 0.5, 1], interpolation="nearest").dropna().tolist()


@register_check("WhatIf")
def check_what_if(story, sentence):
    text, _, warning = sentence.text.partition(" That puts ")
    template = "[If |With nothing change]{text}, the model would [still |]predict {text}."
    _, premise, is_unchanged, outcome = read_template(template, text)
    edits = sentence.subjects.change.edits
    row = read_changed_row(story, premise, edits)
    require_outcome(story, outcome, row)
    if story.case.classes:
        is_same_claim = story.case.predict_row(row)[0] == story.truth.claim
        require(bool(is_unchanged) == is_same_claim, '"still" is wrong')
    for edit in edits:
        if edit.column in warning.partition(" outside the range")[0].replace(",", "").split():
            column = story.case.X[edit.column]
            require(not column.min() <= edit.after <= column.max(), f"{edit.column} is in range")


@register_check("Advice")
def check_advice(story, sentence):
    template = "For the model to predict {text}, [raise|lower|change] {text}."
    outcome, verb, steps = read_template(template, sentence.text)
    edits = sentence.subjects.change.edits
    row = read_changed_row(story, f"{verb} {steps}", edits)
    require_outcome(story, outcome, row)
    for edit in edits:
        for value in list_range_values(story, steps, edit):
            other_row = row.assign(**{edit.column: value})
            if not any(other.follows for other in edits) and story.case.classes:
                require_outcome(story, outcome, other_row)
    actionable = story.case.settings.get("actionable", ())
    require(all(edit.follows or edit.column in actionable for edit in edits), "not actionable")


@register_check("NoChangeNeeded")
def check_no_change_needed(story, sentence):
    template = "No change is needed: the model already predicts the outcome sought."
    read_template(template, sentence.text)
    options = story.request.get("recourse")
    sought = options.get("to") if isinstance(options, dict) else None
    require(sought == story.truth.claim, f"the outcome sought is {sought}")


@register_check("NoChangeFound")
def check_no_change_found(story, sentence):
    """The sentence reports a search, so it holds if one was requested and nothing is suggested."""
    template = "The search found no small, allowed change that leads to the outcome sought."
    read_template(template, sentence.text)
    require(story.request.get("recourse"), "no search was requested")
    require(all(other.kind != "Advice" for other in story.sentences), "a change is suggested")
