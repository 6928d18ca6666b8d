"""The fairness audit: how scores differ between protected groups, and through which features."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.types import JsonObject, VectorLike
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.schema import Column, infer_column
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.inspection.attribution_table import AttributionTable
from xai_causal.inspection.audit_view_model import format_audit_scope, iter_audit_sections
from xai_causal.inspection.coverage import get_model_name
from xai_causal.inspection.group_statistics import (
    MIN_GROUP_ROWS,
    ContributionRecord,
    GapRecord,
    GroupStatistics,
    SampledAttributions,
    sample_attributions,
)
from xai_causal.inspection.groups import RowGroup, partition_rows
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.inspection.measured_rows import PredictedRows, predict_table
from xai_causal.inspection.output import convert_to_records
from xai_causal.rendering.phrases import PhraseFormatter

QUANTILE_BIN_COUNT = 4  # for an ordered protected column, such as age


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `Explainer.audit`. docs/population.md describes the columns of its tables."""

    rows: int
    data_name: str | None  # such as a file's name; None if the caller gave none
    model_name: str
    date: datetime.date
    withheld: dict[str, int]  # per protected column, the number of rows in undersized groups
    gaps: pd.DataFrame
    parts: pd.DataFrame
    errors: pd.DataFrame | None
    _phrases: PhraseFormatter
    _model_features: Sequence[str]

    def to_dict(self) -> JsonObject:
        """Return the counts and the tables as JSON-compatible values."""
        provenance = self._phrases.context.provenance
        return self._serialize_results() | {"provenance": provenance._asdict()}

    def _serialize_results(self) -> JsonObject:
        """Omit the provenance, since reading it runs the graph's bootstrap."""
        return {
            "rows": self.rows,
            "data_name": self.data_name,
            "model_name": self.model_name,
            "date": self.date.isoformat(),
            "withheld": self.withheld,
            "gaps": convert_to_records(self.gaps),
            "parts": convert_to_records(self.parts),
            "errors": None if self.errors is None else convert_to_records(self.errors),
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        """Return the audit as plain text."""
        return self._render_template("audit.txt", templates)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network and no JavaScript."""
        provenance = self._phrases.context.provenance
        return self._render_template("audit.html", templates, provenance=provenance)

    def build_template_context(self, templates: TemplateDirectory = None) -> dict[str, object]:
        """Return the variables of `audit_body.html`, worded by the macros in `templates`."""
        template_directory = templates or self._phrases.context.template_directory
        phrases = PhraseFormatter(self._phrases.formatter, template_directory)
        audit = self._serialize_results()
        sections = iter_audit_sections(audit, phrases, template_directory, self._model_features)
        return {
            "audit_scope": format_audit_scope(audit, phrases, template_directory),
            "sections": list(sections),
        }

    def _render_template(
        self, template_name: str, templates: TemplateDirectory, **variables: object
    ) -> str:
        template_directory = templates or self._phrases.context.template_directory
        variables |= self.build_template_context(template_directory)
        return render_template(template_name, template_directory, **variables)

    __str__ = to_text

    def _repr_html_(self) -> str:
        return self._render_template("audit_fragment.html", None)

    def __repr__(self) -> str:
        return f"Audit({self.rows} rows, by {', '.join(self.withheld)})"


def build_audit(
    pipeline: ExplanationPipeline,
    input_rows: pd.DataFrame,
    y: VectorLike | None,
    columns: Sequence[str],
    progress: bool,
    data_name: str | None = None,
) -> Audit:
    """Compare each group of each of `columns` with the other groups of that column."""
    if not columns:
        raise XaiCausalError("An audit needs at least 1 protected column, got none. Name one.")
    table = predict_table(pipeline, input_rows, y)
    return audit_table(pipeline, table, columns, data_name=data_name, progress=progress)


def audit_table(
    pipeline: ExplanationPipeline,
    table: PredictedRows,
    columns: Sequence[str],
    *,
    attributions: AttributionTable | None = None,
    data_name: str | None = None,
    progress: bool = False,
) -> Audit:
    """Audit `table`. Without the `attributions` of all its rows, those of a sample are computed."""
    values = {**table.input_rows, **table.feature_table}
    check_choices("column", columns, values)
    schema = {
        name: pipeline.space.schema.get(name) or infer_column(values[name]) for name in columns
    }
    context = pipeline.statistics.context
    context = replace(context, schema={**context.schema, **schema})
    phrases = build_phrase_formatter(context, table.outputs.std(axis=0).max() / 2)
    groups_by_column = {
        name: _find_groups(name, column, values[name], phrases) for name, column in schema.items()
    }
    if attributions is None:
        all_groups = [group for groups in groups_by_column.values() for group in groups]
        sample = sample_attributions(pipeline, table.rows, all_groups, progress)
    else:
        sample = SampledAttributions(
            row_mask=np.ones(len(table.rows), dtype=bool),
            weights=np.ones(len(table.rows)),
            values=attributions.effects,
            standard_errors=attributions.standard_errors,
        )
    statistics = GroupStatistics(
        decision=pipeline.predictor.decision,
        feature_names=list(pipeline.space.schema),
        outputs=table.outputs,
        class_indices=table.class_indices,
        true_outcomes=table.true_outcomes,
        attributions=sample,
    )

    withheld_counts = {}
    gaps: list[GapRecord] = []
    contributions: list[ContributionRecord] = []
    errors: list[JsonObject] = []
    for name, groups in groups_by_column.items():
        # Withheld rows are excluded from complements too, or subtraction would disclose them.
        is_disclosed = np.any([group.row_mask for group in groups], axis=0)
        withheld_counts[name] = len(table.rows) - int(is_disclosed.sum())
        for group in groups:
            complement_mask = is_disclosed & ~group.row_mask
            gaps += statistics.iter_gap_records(name, group, complement_mask)
            contributions += statistics.iter_contribution_records(name, group, complement_mask)
            errors += statistics.iter_error_records(name, group)
    return Audit(
        rows=len(table.rows),
        data_name=data_name,
        model_name=get_model_name(pipeline),
        date=datetime.date.today(),
        withheld=withheld_counts,
        gaps=pd.DataFrame(gaps, columns=GapRecord._fields),
        parts=pd.DataFrame(contributions, columns=ContributionRecord._fields),
        errors=pd.DataFrame(errors) if errors else None,
        _phrases=phrases,
        _model_features=pipeline.attributor.problem.features,
    )


def _find_groups(
    name: str, column: Column, values: pd.Series, phrases: PhraseFormatter
) -> list[RowGroup]:
    """Return the groups with at least `MIN_GROUP_ROWS` rows, or none if there is only one."""
    if not column.is_usable:
        raise XaiCausalError(
            f"Column {name!r} must have values that can be grouped, got the kind {column.kind!r}."
        )
    if not column.is_ordered:  # the audited rows may have levels that were unseen at fit
        column = infer_column(values.rename(name), "category")
    groups = partition_rows(column, values, phrases, QUANTILE_BIN_COUNT)
    large_groups = [group for group in groups if group.row_mask.sum() >= MIN_GROUP_ROWS]
    return large_groups if len(large_groups) > 1 else []
