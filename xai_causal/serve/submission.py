"""Resolve a submitted form and its control (lookup, paste, suggestion or what-if) to one row."""

import json
from typing import NamedTuple

from xai_causal.counterfactual.result import Change
from xai_causal.explain.explainer import Explainer
from xai_causal.serve.errors import HTTPError
from xai_causal.serve.form import INVALID_FORM_MESSAGE, MISSING_MARKER, FormData, RowForm
from xai_causal.serve.row_lookup import RowLookup

LOADING_CONTROLS = ("xc-find", "xc-paste")  # each replaces all fields


class Submission(NamedTuple):
    form_data: FormData
    previous_form_data: FormData | None = None  # the row that was explained last
    lookup_id: str = ""  # the id of the stored row from which `form_data` derives
    propagate: bool = False  # whether the side effects of the edits are yet to be applied


def select_loading_control(submitted: FormData) -> str | None:
    """Return the control that loads a row, or None if the fields are to be explained."""
    action = submitted.get("xc-action")
    if "xc-apply" in submitted or action == "follow":
        return None
    if action == "find" and submitted.get("xc-find"):
        return "xc-find"
    for control in LOADING_CONTROLS:
        # Text that was rejected stays in its input to be corrected, and is ignored until it is.
        words = submitted.get(control, "").split()
        if words and words != submitted.get(f"{control}-rejected", "").split():
            return control
    return None


def load_submission(form: RowForm, row_lookup: RowLookup, control: str, text: str) -> Submission:
    """Return the row that `text` identifies or contains."""
    if control == "xc-paste":
        return Submission(form.select_fields(form.parse_pasted_row(text)))
    row, _ = row_lookup.find_row(text)
    return Submission(form.select_fields(form.format_row(row)), lookup_id=text)


def read_submission(form: RowForm, submitted: FormData) -> Submission:
    """Return the row in the fields, with the suggestion that was chosen, if any."""
    previous_form_data = form.select_fields(_parse_json_object(submitted.get("xc-before")))
    form_data = form.select_fields(submitted | _parse_json_object(submitted.get("xc-apply")))
    propagate = submitted.get("xc-action") == "follow"
    # Fields that were overwritten by hand may describe someone else.
    is_same_subject = "xc-apply" in submitted or propagate or form_data == previous_form_data
    return Submission(
        form_data,
        previous_form_data if form.get_known_values(previous_form_data) else None,
        lookup_id=submitted.get("xc-id", "") if is_same_subject else "",
        propagate=propagate,
    )


def propagate_edits(explainer: Explainer, form: RowForm, submission: Submission) -> FormData:
    """Return the form data with the side effects of the edits since the previous row."""
    previous_form_data = submission.previous_form_data or {}
    previous_row, previous_unknown = form.build_row(previous_form_data)
    if previous_unknown:
        return submission.form_data
    previous_values = form.get_known_values(previous_form_data)
    changes = {
        name: value
        for name, value in form.get_known_values(submission.form_data).items()
        if value != previous_values[name]
    }
    return submission.form_data | format_change(form, explainer.what_if(previous_row, changes))


def format_change(form: RowForm, change: Change) -> FormData:
    """Return only the fields that `change` edits, so that the others keep their text."""
    changed_form_data = form.format_row(change.row)
    feature_by_column = form.space.groups.feature_by_column
    edited_features = {edit.column for edit in change.edits}
    return {
        field.key: changed_form_data[field.key] or MISSING_MARKER
        for field in form.fields
        if feature_by_column.get(field.name, field.name) in edited_features
    }


def _parse_json_object(text: str | None) -> FormData:
    try:
        parsed = json.loads(text or "{}")
    except ValueError, RecursionError:
        raise HTTPError(400, INVALID_FORM_MESSAGE) from None
    return parsed if isinstance(parsed, dict) else {}
