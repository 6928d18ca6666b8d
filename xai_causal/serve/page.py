"""The root page: a form for one row, its explanation, and a comparison with the previous row."""

import base64
import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.types import TableLike
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.layouts import render_explanation
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.serve.errors import HTTPError, convert_to_http_error
from xai_causal.serve.field_errors import convert_to_field_errors, find_field_errors
from xai_causal.serve.form import MISSING_MARKER, FormData, FormField, RowForm, build_row_form
from xai_causal.serve.middleware import CONTENT_SECURITY_POLICY
from xai_causal.serve.request_types import RuntimeType
from xai_causal.serve.row_lookup import RowLookup, build_row_lookup
from xai_causal.serve.submission import (
    Submission,
    format_change,
    load_submission,
    propagate_edits,
    read_submission,
    select_loading_control,
)

type ChangeTable = list[tuple[str, str, str]]  # rows of (label, text before, text after)

MAIN_FIELD_COUNT = 10
MIN_COLLAPSED_FIELDS = 3
MAX_CHANGED_FIELDS = 12  # with more changes, a submission counts as an unrelated row
# The templates of scripts for the explanation. The page runs each once, and its
# Content-Security-Policy allows them by hash. Each new <main> dispatches a bubbling "xc-update".
EXPLANATION_SCRIPTS: tuple[str, ...] = (
    "letter.js",
    "strike.js",
)


class _Answer(NamedTuple):
    explanation: Explanation
    html: str
    letter_html: str
    change_table: ChangeTable | None
    field_warnings: dict[str, str]  # by field name
    modified_labels: list[str]  # of the fields that differ from the row that was looked up


@dataclass(frozen=True)
class FormPage:
    explainer: Explainer
    form: RowForm
    row_validator: TypeAdapter
    row_lookup: RowLookup

    def render_empty_form(self) -> HTMLResponse:
        return self._render_page({})

    def render_error(self, body: bytes, error: HTTPError) -> HTMLResponse:
        return self._render_page(self.form.parse_body(body), errors=[error])

    def handle_submission(self, body: bytes) -> HTMLResponse:
        """Return the page with the submitted row's explanation, or with its error messages."""
        submitted: FormData = {}
        control = None
        try:
            submitted = self.form.parse_body(body)
            if control := select_loading_control(submitted):
                submission = load_submission(
                    self.form, self.row_lookup, control, submitted[control]
                )
            else:
                submission = read_submission(self.form, submitted)
        except Exception as error:
            if control:
                submitted[f"{control}-rejected"] = submitted[control]
            return self._render_page(submitted, errors=[convert_to_http_error(error)])
        return self._answer_submission(submission)

    def _answer_submission(self, submission: Submission) -> HTMLResponse:
        if not self.form.get_known_values(submission.form_data):
            return self._render_page({})
        errors = find_field_errors(self.form, self.row_validator, submission.form_data)
        if not errors:
            try:
                if submission.propagate:
                    form_data = propagate_edits(self.explainer, self.form, submission)
                    submission = submission._replace(form_data=form_data)
                answer = self._build_answer(submission)
                return self._render_page(_add_state(submission, submission.form_data), answer)
            except Exception as error:
                errors = convert_to_field_errors(self.form, error)
        form_data = _add_state(submission, submission.previous_form_data)
        return self._render_page(form_data, errors=errors)

    def _build_answer(self, submission: Submission) -> _Answer:
        identifier = None
        modified_fields = []
        if submission.lookup_id:
            stored_row, identifier = self.row_lookup.find_row(submission.lookup_id)
            stored_form_data = self.form.format_row(stored_row)
            modified_fields = self.form.find_changed_fields(stored_form_data, submission.form_data)
        explanation = self._explain_form_data(submission.form_data, identifier, recourse=True)
        # The phrases are built for each request, so that an edited template applies at once.
        template_directory = self.explainer.components.template_directory
        phrases = PhraseFormatter(ExplanationFormatter(explanation), template_directory)
        return _Answer(
            explanation,
            html=self._render_explanation(explanation),
            letter_html=_render_letter(explanation),
            change_table=self._build_change_table(submission, explanation, phrases),
            field_warnings={
                feature.column: getattr(phrases.messages, f"field_{feature.unusual}")()
                for feature in explanation.facts
                if feature.unusual
            },
            modified_labels=[field.label for field in modified_fields],
        )

    def _explain_form_data(
        self,
        form_data: FormData,
        identifier: RowIdentifier | None = None,
        *,
        recourse: bool = False,
    ) -> Explanation:
        row, unknown = self.form.build_row(form_data)
        return self.explainer.explain(
            row, id=identifier, unknown=unknown, recourse=recourse and not unknown
        )

    def _build_change_table(
        self, submission: Submission, explanation: Explanation, phrases: PhraseFormatter
    ) -> ChangeTable | None:
        """Return the prediction and the changed fields, or None if none or too many changed."""
        before = submission.previous_form_data
        after = submission.form_data
        if before is None or find_field_errors(self.form, self.row_validator, before):
            return None
        changed_fields = self.form.find_changed_fields(before, after)
        if not 0 < len(changed_fields) <= MAX_CHANGED_FIELDS:
            return None
        prediction_before = _format_prediction(self._explain_form_data(before), phrases)
        prediction_after = _format_prediction(explanation, phrases)
        table = [(phrases.messages.heading_prediction(), prediction_before, prediction_after)]
        for field in changed_fields:
            text_before = _format_field_text(field, before[field.key], phrases)
            text_after = _format_field_text(field, after[field.key], phrases)
            table.append((field.label, text_before, text_after))
        return table

    def _render_explanation(self, explanation: Explanation) -> str:
        """Return the explanation's HTML, with an Apply button for each recourse suggestion."""
        suggestions = [
            json.dumps(format_change(self.form, change)) for change in explanation.recourse or ()
        ]
        return render_explanation(
            explanation,
            "html",
            "full",
            None,
            layout="explanation_body",
            offers=suggestions,
            has_sensitivity=True,
        )

    def _render_page(
        self, form_data: FormData, answer: _Answer | None = None, errors: Sequence[HTTPError] = ()
    ) -> HTMLResponse:
        components = self.explainer.components
        fields = self.form.fields
        identifiers = self.row_lookup.identifiers
        has_collapsed_fields = len(fields) >= MAIN_FIELD_COUNT + MIN_COLLAPSED_FIELDS
        field_names = {field.name for field in fields}
        field_errors = {error.field: error.detail for error in errors if error.field in field_names}
        scripts = [
            render_template(name, components.template_directory)
            for name in ("serve.js", *EXPLANATION_SCRIPTS)
        ]
        html = render_template(
            "serve.html",
            components.template_directory,
            provenance=components.context.provenance,
            target=components.fit_result.graph.target,
            labels=components.settings.labels,
            fields=fields,
            main_fields=MAIN_FIELD_COUNT if has_collapsed_fields else len(fields),
            typed=form_data,
            filled=[key for key, text in form_data.items() if text],
            missing=MISSING_MARKER,
            faults=answer.field_warnings if answer else field_errors,
            refusal=errors[0] if errors else None,
            report=answer and answer.html,
            letter=answer and answer.letter_html,
            notices=answer.explanation.notices if answer else (),
            change=answer and answer.change_table,
            modified_labels=answer.modified_labels if answer else [],
            blank_labels=[field.label for field in fields if not form_data.get(field.key)],
            before=form_data.get("xc-before", ""),
            complete=not answer.explanation.unknown if answer else bool(form_data.get("xc-before")),
            can_look_up=bool(identifiers),
            id_name=identifiers[0].kind if identifiers else None,
            script=scripts[0],
            explanation_scripts=scripts[1:],
        )
        headers = {"Content-Security-Policy": _build_content_security_policy(scripts)}
        if errors:
            return HTMLResponse(html, errors[0].status_code, {**errors[0].headers, **headers})
        return HTMLResponse(html, headers=headers)


def build_form_page(
    explainer: Explainer,
    row_type: RuntimeType,
    formatter: ExplanationFormatter,
    rows: TableLike | None,
) -> FormPage:
    """Return the page. `formatter` supplies the user's labels, and may belong to any row."""
    return FormPage(
        explainer=explainer,
        form=build_row_form(explainer.components, formatter),
        row_validator=TypeAdapter(row_type),
        row_lookup=build_row_lookup(explainer.components, rows),
    )


def _render_letter(explanation: Explanation) -> str:
    with warnings.catch_warnings(action="ignore"):  # the page shows the notices itself
        return render_explanation(
            explanation, "html", "letter", None, layout="explanation_body", is_embedded=True
        )


def _add_state(submission: Submission, last_explained: FormData | None) -> FormData:
    """Return the submission's form data with the hidden inputs that the next request needs."""
    last_explained_json = json.dumps(last_explained) if last_explained else ""
    return submission.form_data | {"xc-before": last_explained_json, "xc-id": submission.lookup_id}


def _build_content_security_policy(scripts: Sequence[str]) -> str:
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    sources = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return f"{CONTENT_SECURITY_POLICY}; script-src {sources}; connect-src 'self'"


def _format_prediction(explanation: Explanation, phrases: PhraseFormatter) -> str:
    score = ExplanationFormatter(explanation).score(explanation.score)
    if phrases.formatter.task == "regression":
        return score
    return phrases.messages.with_chance(
        phrases.claim(explanation.prediction), phrases.score_name(explanation.scored), score
    )


def _format_field_text(field: FormField, text: str, phrases: PhraseFormatter) -> str:
    if not text:
        return phrases.messages.not_known()
    if text == MISSING_MARKER:
        return phrases.messages.missing()
    return field.levels.get(text, text)
