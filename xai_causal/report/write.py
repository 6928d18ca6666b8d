"""Write a report: an index page, a page for each row, and the causal graph."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xai_causal._utils.progress import create_progress_bar
from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.types import JsonObject, Scalar, TableLike, VectorLike
from xai_causal.argumentation.attribution_batch import AttributionBatch
from xai_causal.argumentation.builder import ExplanationBuilder, iter_attribution_batches
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.data.row_batch import RowBatch
from xai_causal.data.validation import coerce_rows
from xai_causal.errors import XaiCausalError
from xai_causal.explain.components import Components
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.explain.rows import attach_recourse, parse_recourse_argument
from xai_causal.explain.sensitivity import attach_sensitivity
from xai_causal.fitting.row_ids import RowIdentifier, RowIdResolver
from xai_causal.inspection.attribution_table import concatenate_tables, tabulate_batch
from xai_causal.inspection.audit import audit_table
from xai_causal.inspection.given_outcomes import apply_given_outcomes, describe_backing_source
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.inspection.measured_rows import MeasuredRows, predict_table
from xai_causal.inspection.overview import summarize_rows
from xai_causal.inspection.review.build import review_rows
from xai_causal.rendering.layouts import Style, get_default_recourse, render_explanation
from xai_causal.rendering.notice_summary import NoticeSummary
from xai_causal.rendering.strike_plan import REDUCED_STRIKE_SETS
from xai_causal.report.index_entries import IndexEntry, build_index_entry, list_field_names
from xai_causal.report.output_directory import stage_output_directory

MAX_PAGES = 50_000
_NAME_COLUMN_PATTERN = re.compile(r"(?i)name$")


def write_report(
    explainer: Explainer,
    X: TableLike,
    folder: str | Path,
    *,
    y: VectorLike | None = None,
    ids: Sequence[Scalar] | None = None,
    out_of: int | None = None,
    data_name: str | None = None,
    recourse: bool = True,
    style: Style = "full",
    progress: bool = False,
) -> Path:
    """Explain every row into a directory of HTML pages, and return the path of the index page.

    Args:
        explainer: A fitted explainer.
        X: The rows to explain.
        folder: The output directory, which must be new, empty or an earlier report.
        y: The observed outcomes, for the backing, the review, the accuracy and error rates.
        ids: An id for each row. Defaults to the id column, the index, or a number from 1.
        out_of: The row count of the full table, if `X` holds only its first rows.
        data_name: The name of the data, such as its file's, which the audit prints.
        recourse: Whether each page gets counterfactual suggestions.
        style: The style of the pages: "brief", "standard", "full" or "letter".
        progress: Whether to show a progress bar on standard error.
    """
    components = explainer.components
    rows = coerce_rows(X, components.space.all_columns)
    if not 0 < len(rows) <= MAX_PAGES:
        raise XaiCausalError(f"X must have 1 to {MAX_PAGES:,} rows, got {len(rows):,}.")
    id_resolver = _infer_title_column(components.naming, components.space, rows)
    identifiers = id_resolver.resolve_or_number_rows(rows, ids)
    table = predict_table(components.pipeline, rows, y)
    pipeline, backing_source = apply_given_outcomes(
        components.pipeline, table.rows, table.true_outcomes
    )
    page_variables: JsonObject = {"index": "../index.html#rows"}
    if style in ("standard", "full"):
        page_variables["footnote"] = describe_backing_source(
            backing_source, components.template_directory
        )
    recourse_options = parse_recourse_argument(
        recourse and get_default_recourse(components.settings, style, "html")
    )
    # The index's reasons have no figures, so they do not depend on the size of the effects.
    phrases = build_phrase_formatter(pipeline.statistics.context, largest_effect=1)

    with (
        stage_output_directory(folder) as directory,
        create_progress_bar("Writing", len(rows), show=progress) as progress_bar,
    ):
        # The index and the pages hold every row's values, so only their owner may read them.
        (directory / "rows").mkdir(mode=0o700)
        (directory / "index.html").touch(mode=0o600)

        entries: list[IndexEntry] = []
        attribution_tables = []
        notices = NoticeSummary(max_listed_ids=MAX_PAGES)
        batches = _iter_explained_batches(
            components, pipeline, table.rows, identifiers, recourse_options
        )
        for batch, explanations in batches:
            arguments_by_row = (explanation.arguments for explanation in explanations)
            attribution_tables.append(tabulate_batch(batch, arguments_by_row))
            for explanation in explanations:
                entry = build_index_entry(explanation, len(entries) + 1, phrases)
                html = render_explanation(explanation, "html", style, None, **page_variables)
                (directory / entry.page).write_text(html, encoding="utf-8")
                entries.append(entry)
                if style == "letter":
                    notices.add_letter(explanation.id, explanation.notices)
                progress_bar.update()

        attributions = concatenate_tables(attribution_tables)
        measured = MeasuredRows(pipeline, backing_source, table, np.arange(len(rows)), attributions)
        template_context = _build_summary_context(measured, data_name)
        review = None
        if table.true_outcomes is not None:
            row_ids = [identifier.id for identifier in identifiers]
            review = review_rows(components.pipeline, measured, row_ids).build_view_model()
        index_html = render_template(
            "report.html",
            components.template_directory,
            **template_context,
            review=review,
            entries=entries,
            notices=notices.list_entries() if style == "letter" else None,
            provenance=components.context.provenance,
            facts=list_field_names(id_resolver, phrases),
            out_of=out_of or len(rows),
        )
        (directory / "index.html").write_text(index_html, encoding="utf-8")
        (directory / "graph.svg").write_text(template_context["picture"], encoding="utf-8")
        components.causal_model.public_graph.save(directory / "graph.json")
    return Path(folder) / "index.html"


def _build_summary_context(measured: MeasuredRows, data_name: str | None) -> JsonObject:
    """Return the template variables of the overview and, with protected columns, of the audit."""
    overview_context = summarize_rows(measured).build_template_context()
    protected_features = measured.pipeline.causal_model.protected
    if not protected_features:
        return overview_context | {"sections": []}
    audit = audit_table(
        measured.pipeline,
        measured.table,
        protected_features,
        attributions=measured.attributions,
        data_name=data_name,
    )
    return overview_context | audit.build_template_context()


def _iter_explained_batches(
    components: Components,
    pipeline: ExplanationPipeline,
    rows: pd.DataFrame,
    identifiers: list[RowIdentifier],
    recourse_options: Mapping[str, Any] | None,
) -> Iterator[tuple[AttributionBatch, list[Explanation]]]:
    """Yield each batch with its explanations, so that pages and summaries share attributions."""
    for row_slice, batch in iter_attribution_batches(
        pipeline, RowBatch.from_frame(pipeline.space, rows)
    ):
        builder = ExplanationBuilder(batch)
        explanations = list(builder.build_explanations(Explanation, identifiers[row_slice], None))
        explanations = attach_sensitivity(
            components,
            explanations,
            batch.rows,
            max_strike_sets=REDUCED_STRIKE_SETS,
            evaluation=batch.evaluation,
        )
        if recourse_options is not None:
            explanations = attach_recourse(
                components, explanations, rows.iloc[row_slice], recourse_options
            )
        yield batch, explanations


def _infer_title_column(
    id_resolver: RowIdResolver, space: FeatureSpace, rows: pd.DataFrame
) -> RowIdResolver:
    """Default the title to an excluded column of names, since readers search the index by name."""
    name_columns = (
        column
        for column, kind in space.left_out.items()
        if kind != "constant"
        and _NAME_COLUMN_PATTERN.search(column)
        and column in rows
        and column != id_resolver.column
    )
    return replace(id_resolver, title=id_resolver.title or next(name_columns, None))
