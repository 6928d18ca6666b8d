"""The public `ModelComparison`, and the function that builds it."""

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.types import JsonObject, RowLike, Scalar, VectorLike
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.validation import coerce_single_row
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.inspection.coverage import get_model_name
from xai_causal.inspection.diff.change_data import serialize_provenances
from xai_causal.inspection.diff.comparison_data import ModelComparisonData
from xai_causal.inspection.diff.comparison_findings import compute_metrics
from xai_causal.inspection.diff.comparison_view_model import ComparisonViewModel
from xai_causal.inspection.diff.model_pair import (
    ROLES,
    Pair,
    build_model_pair,
    explain_disagreement,
)
from xai_causal.inspection.diff.score_change import ScoreChange
from xai_causal.inspection.given_outcomes import apply_given_outcomes
from xai_causal.inspection.inputs import get_max_sample_size, sample_row_indices
from xai_causal.inspection.measured_rows import predict_table
from xai_causal.inspection.output import convert_to_records


class ModelComparison(ModelComparisonData):
    """The result of `compare_models`. docs/review.md describes its tables."""

    def explain(self, row: RowLike, *, of: Scalar = None) -> ScoreChange:
        """Explain the challenger's score of `row` minus the champion's.

        Args:
            row: A Series, a dict or a one-row frame, with the columns of both explainers.
            of: The class to score, for a multiclass model. By default the challenger's prediction.
        """
        input_row = coerce_single_row(row, self._pair.pipelines[0].space.all_columns)
        (identifier,) = self._naming.resolve_identifiers(input_row)
        return explain_disagreement(self._pair, (input_row, input_row), identifier, of)

    def to_dict(self) -> JsonObject:
        """Return the performance, the flips and the importance as JSON-compatible values."""
        performance = None
        if metrics := compute_metrics(self):
            is_regression = self._decision.task == "regression"
            metric = "mean_absolute_error" if is_regression else "accuracy"
            performance = {"metric": metric, **metrics}
        flips = [
            {"id": to_json_scalar(label), **record}
            for label, record in zip(
                self.flips.index.to_flat_index(), convert_to_records(self.flips), strict=True
            )
        ]
        view_model = ComparisonViewModel(self, self._pair.context.template_directory)
        return {
            **dict(zip(ROLES, self.model_names, strict=True)),
            "scale": self._decision.scale_name,
            "rows": self.rows,
            "measured_rows": self.measured_rows,
            "reference": self._pair.reference_source,
            "performance": performance,
            "flips": flips if self._has_decisions else None,
            "importance": convert_to_records(self.importance.reset_index()),
            "cautions": view_model.wording.render_statements(view_model.leaks),
            "provenance": serialize_provenances(self._pair.deferred_provenances),
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        """Return the comparison as plain text."""
        return self._render_template("model_comparison.txt", templates)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network and no JavaScript."""
        provenances = serialize_provenances(self._pair.deferred_provenances)
        return self._render_template(
            "model_comparison.html", templates, provenance_by_role=provenances
        )

    __str__ = to_text

    def __repr__(self) -> str:
        flips = f", {len(self.flips)} flips" if self._has_decisions else ""
        return f"ModelComparison({' and '.join(self.model_names)}: {self.rows} rows{flips})"

    def _repr_html_(self) -> str:
        return self._render_template("model_comparison_fragment.html", None)

    def _render_template(
        self, template_name: str, templates: TemplateDirectory, **variables: object
    ) -> str:
        directory = templates or self._pair.context.template_directory
        view_model = ComparisonViewModel(self, directory)
        return render_template(template_name, directory, comparison=view_model, **variables)


def build_model_comparison(
    pipelines: Pair[ExplanationPipeline],
    naming: RowIdResolver,
    input_rows: Pair[pd.DataFrame],
    y: VectorLike | None,
    progress: bool,
) -> ModelComparison:
    """Compare the models. `input_rows` holds the same rows twice, as each model reads them."""
    champion, challenger = pipelines
    pair = build_model_pair(pipelines, input_rows)
    tables = predict_table(champion, input_rows[0], y), predict_table(challenger, input_rows[1], y)
    backed_pipelines, backing_sources = zip(
        *(
            apply_given_outcomes(pipeline, table.rows, table.true_outcomes)
            for pipeline, table in zip(pipelines, tables, strict=True)
        ),
        strict=True,
    )
    max_sample_size = min(map(get_max_sample_size, pipelines))
    sample_indices = sample_row_indices(len(tables[0].rows), max_sample_size)
    sampled_rows = tables[0].rows.iloc[sample_indices], tables[1].rows.iloc[sample_indices]
    return ModelComparison(
        model_names=(get_model_name(champion), get_model_name(challenger)),
        _pair=pair,
        _naming=naming,
        _tables=tables,
        _measured=pair.measure_rows(sampled_rows, progress),
        _backed_pipelines=backed_pipelines,
        _backing_sources=backing_sources,
    )
