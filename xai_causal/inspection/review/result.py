"""The public `Review`, with its tables, text and page."""

from functools import cached_property

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.types import JsonObject
from xai_causal.inspection.output import convert_to_records
from xai_causal.inspection.review.data import ReviewData
from xai_causal.inspection.review.view_model import ReviewViewModel

FINDING_DTYPES = {
    "kind": "str",
    "fact": "str",
    "importance": float,
    "detail": "str",
    "excess_error": float,
    "facts": object,
    "conditions": object,
    "example_rows": object,
    "check_next": "str",
}


class Review(ReviewData):
    """The result of `Explainer.review_model`. docs/review.md describes its tables."""

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row per finding, indexed by its rank from 1."""
        records = self._list_finding_records()
        index = pd.RangeIndex(1, len(records) + 1, name="rank")
        return pd.DataFrame(records, index, list(FINDING_DTYPES)).astype(FINDING_DTYPES)

    @cached_property
    def drift(self) -> pd.DataFrame | None:
        """Each feature's part of the change in mean score since fit, or None if it is untested.

        `low` and `high` bound the 95% confidence interval of `shift`. A multiclass model has one
        row for each feature and each class, which the column `of` names.
        """
        drift = self._drift
        if drift is None:
            return None
        decision = self._formatter.context.decision
        index = pd.Index(list(self._shares), name="fact").repeat(drift.shifts.shape[1])
        table = pd.DataFrame({"shift": drift.shifts.ravel()}, index)
        table["low"] = table["shift"] - drift.half_widths.ravel()
        table["high"] = table["shift"] + drift.half_widths.ravel()
        if decision.task == "multiclass":
            table["of"] = list(decision.class_labels) * len(self._shares)
        return table.sort_values("shift", key=abs, ascending=False, kind="stable")

    def to_dict(self) -> JsonObject:
        """Return the findings, the drift and what was not tested as JSON-compatible values."""
        accuracy = None
        if self.accuracy:
            (accuracy,) = convert_to_records(pd.DataFrame([self.accuracy]))
        view_model = self.build_view_model()
        return {
            "model_name": self.model_name,
            "scale": self._formatter.context.decision.scale_name,
            "rows": self.rows,
            "measured_rows": self.measured_rows,
            "accuracy": accuracy,
            "findings": self._list_finding_records(),
            "drift": None if self.drift is None else convert_to_records(self.drift.reset_index()),
            "untested": dict(self.untested),
            "undecided": list(self.undecided),
            "limits": [*view_model.list_cautions(), *view_model.list_limits()],
            "provenance": self._formatter.context.provenance._asdict(),
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        """Return the review as plain text."""
        return self._render_template("review.txt", templates)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network and no JavaScript."""
        provenance = self._formatter.context.provenance
        return self._render_template("review.html", templates, provenance=provenance)

    def build_view_model(self, templates: TemplateDirectory = None) -> ReviewViewModel:
        """Return the variable `review` of the templates, worded by the macros in `templates`."""
        return ReviewViewModel(self, templates or self._formatter.context.template_directory)

    __str__ = to_text

    def __repr__(self) -> str:
        findings = [f"{item.kind} ({', '.join(item.features)})" for item in self._findings]
        return f"Review({self.rows} rows: {'; '.join(findings) or 'no findings'})"

    def _repr_html_(self) -> str:
        return self._render_template("review_fragment.html", None)

    def _render_template(
        self, template_name: str, templates: TemplateDirectory, **variables: object
    ) -> str:
        directory = templates or self._formatter.context.template_directory
        review = self.build_view_model(directory)
        return render_template(template_name, directory, review=review, **variables)

    def _list_finding_records(self) -> list[JsonObject]:
        views = self.build_view_model().list_findings()
        return [
            {
                "kind": finding.kind,
                "fact": ", ".join(finding.features),
                "importance": finding.importance,
                "detail": view.detail,
                "excess_error": finding.excess_error,
                "facts": list(finding.features),
                "conditions": [condition.to_dict() for condition in finding.conditions],
                "example_rows": [self._example_ids[index] for index in finding.example_indices],
                "check_next": view.advice,
            }
            for finding, view in zip(self._findings, views, strict=True)
        ]
