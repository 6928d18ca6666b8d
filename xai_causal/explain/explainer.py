"""The public `Explainer`. Python, the CLI and HTTP all ask their questions through it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from xai_causal._utils.types import RowLike, Scalar, TableLike, VectorLike
from xai_causal.counterfactual.imputation import resolve_unknown_features
from xai_causal.counterfactual.recourse import find_recourse
from xai_causal.counterfactual.result import Change
from xai_causal.counterfactual.what_if import evaluate_what_if
from xai_causal.data.validation import coerce_rows, coerce_single_row
from xai_causal.errors import XaiCausalError
from xai_causal.explain.ablation import Ablation, evaluate_without
from xai_causal.explain.estimator import ColumnNames, ExplainerEstimator
from xai_causal.explain.recorded_options import serialize_options
from xai_causal.explain.result import Explanation, Explanations
from xai_causal.explain.rows import (
    RecourseRequest,
    explain_incomplete_row,
    explain_rows,
    parse_recourse_argument,
)
from xai_causal.explain.stable_ranges import find_stable_ranges
from xai_causal.fitting.shapley_values import compute_shapley_frame
from xai_causal.inspection.audit import Audit, build_audit
from xai_causal.inspection.diff.rows import explain_row_change
from xai_causal.inspection.diff.score_change import ScoreChange
from xai_causal.inspection.overview import Overview, build_overview
from xai_causal.inspection.review.build import build_review
from xai_causal.inspection.review.result import Review


class Explainer(ExplainerEstimator):
    """Explains the predictions of a tabular model, each as an argument.

    It follows scikit-learn's conventions. `__init__` describes the parameters.
    """

    def explain(
        self,
        row: RowLike,
        *,
        id: object = None,
        versus: Scalar = None,
        unknown: ColumnNames = None,
        what_if: Mapping[str, object] | None = None,
        propagate: bool = True,
        recourse: RecourseRequest = False,
    ) -> Explanation:
        """Explain one prediction.

        Args:
            row: A Series, a dict or a one-row frame.
            id: The row's identifier in the text.
            versus: The class to contrast with, for a multiclass model. By default the runner-up.
            unknown: Columns or features to average over, with values imputed from similar rows.
            what_if: Changes to evaluate as well; see the method `what_if`.
            propagate: Whether side effects follow, in `what_if` and in `recourse`.
            recourse: True, or the keywords of the method `recourse`, to add counterfactuals.
        """
        components = self.components
        input_row = coerce_single_row(row, components.space.all_columns)
        ids = None if id is None else [id]
        recourse_options = parse_recourse_argument(recourse)
        if recourse_options is not None:
            recourse_options = {"propagate": propagate} | recourse_options

        unknown_features = resolve_unknown_features(components.space, unknown)
        if unknown_features:
            if what_if is not None or recourse_options is not None:
                raise XaiCausalError(
                    f"what_if and recourse need every fact, got unknown={list(unknown_features)}."
                )
            return explain_incomplete_row(
                components, input_row, unknown_features, ids=ids, versus=versus
            )

        (explanation,) = self.explain_many(
            input_row, ids=ids, versus=versus, recourse=recourse_options
        )
        if what_if is None:
            return explanation
        change = self.what_if(input_row, what_if, propagate=propagate)
        options = serialize_options(what_if=what_if, propagate=propagate)
        return replace(explanation, what_if=change, options={**explanation.options, **options})

    def explain_many(
        self,
        X: TableLike,
        *,
        ids: Sequence[object] | None = None,
        versus: Scalar = None,
        recourse: RecourseRequest = False,
        progress: bool = False,
    ) -> Explanations:
        """Explain each row as `explain` would, with far fewer calls of the model.

        Args:
            X: A DataFrame, an array or a list of dicts.
            ids: An identifier for each row.
            versus: The class to contrast with. By default each row's runner-up.
            recourse: True, or the keywords of the method `recourse`, to add counterfactuals.
            progress: Whether to show a progress bar on standard error.
        """
        return explain_rows(
            self.components,
            self._coerce_rows(X),
            ids=ids,
            versus=versus,
            recourse_options=parse_recourse_argument(recourse),
            progress=progress,
        )

    def explain_change(self, before: RowLike, after: RowLike, *, of: Scalar = None) -> ScoreChange:
        """Split the change in score between two versions of a row among the facts that changed.

        Args:
            before: A Series, a dict or a one-row frame.
            after: The later version of the row.
            of: The class to score, for a multiclass model. By default the prediction for `after`.
        """
        components = self.components
        return explain_row_change(
            components.predictor,
            components.attributor,
            components.context,
            components.naming,
            before=before,
            after=after,
            scored_class=of,
            random_state=components.settings.random_state,
        )

    def shapley_values(
        self, X: TableLike, *, of: Scalar = None, jobs: int | None = None
    ) -> pd.DataFrame:
        """Return the Shapley values as rows by features, many times faster than explanations.

        Args:
            X: A DataFrame, an array or a list of dicts.
            of: The class to score, for a multiclass model. By default each row's prediction.
            jobs: The number of threads. By default one per core.
        """
        predictor = self.components.predictor
        input_rows = self._coerce_rows(X)
        rows = predictor.conform_rows(input_rows)
        return compute_shapley_frame(
            predictor, self.components.attributor, rows, input_rows.index, of, jobs
        )

    def overview(
        self, X: TableLike, y: VectorLike | None = None, *, progress: bool = False
    ) -> Overview:
        """Return the global feature importance over `X`. `y` gives its backing and the accuracy."""
        return build_overview(self.components.pipeline, self._coerce_rows(X), y, progress)

    def review_model(
        self, X: TableLike, y: VectorLike | None = None, *, progress: bool = False
    ) -> Review:
        """Return a ranked list of the model's faults: leaks, unbacked effects, segments and drift.

        Args:
            X: Held-out or later rows.
            y: Their observed outcomes. Drift needs none.
            progress: Whether to show a progress bar on standard error.
        """
        return build_review(self.components.pipeline, self._coerce_rows(X), y, progress)

    def audit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        *,
        columns: ColumnNames = None,
        data_name: str | None = None,
        progress: bool = False,
    ) -> Audit:
        """Return the differences in mean score between groups, each decomposed by feature.

        Args:
            X: The rows, including the columns that define the groups.
            y: Their observed outcomes, for error rates by group.
            columns: The columns that define the groups. By default the protected ones.
            data_name: The name of the data, such as its file's, which the audit prints.
            progress: Whether to show a progress bar on standard error.
        """
        components = self.components
        if columns is None:
            features = components.causal_model.protected
        else:
            names = [columns] if isinstance(columns, str) else columns
            features = components.space.groups.resolve_features(names)
        rows = self._coerce_rows(X)
        return build_audit(components.pipeline, rows, y, features, progress, data_name)

    def evaluate_without(self, row: RowLike, facts: ColumnNames) -> Ablation:
        """Return the prediction when the background rows' values replace the row's `facts`.

        Args:
            row: A Series, a dict or a one-row frame.
            facts: The columns or features to marginalize out.
        """
        return evaluate_without(self.components, self._conform_row(row), facts)

    def find_stable_ranges(self, row: RowLike) -> pd.DataFrame:
        """Return, by fact, the values over which the decision holds while no other fact changes.

        A number or a date gets `low` and `high`, and a category gets `levels`. `trials` is the
        number of values that the model scored.
        """
        return find_stable_ranges(self.components, self._conform_row(row))

    def what_if(
        self, row: RowLike, changes: Mapping[str, object], *, propagate: bool = True
    ) -> Change:
        """Set feature values, propagate their side effects, and score the modified row.

        Args:
            row: A Series, a dict or a one-row frame.
            changes: The new value of each feature or column. One that is set to its current value
                is held at it.
            propagate: Whether side effects follow.
        """
        return evaluate_what_if(
            self.components.counterfactual_model,
            self.components.predictor,
            self._conform_row(row),
            changes,
            propagate=propagate,
        )

    def recourse(self, row: RowLike, **options: object) -> list[Change]:
        """Return small, feasible changes that alter the decision, best first; empty if none.

        Args:
            row: A Series, a dict or a one-row frame.
            **options: The goal `to`; the constraints `fixed`, `actionable`, `directions`, `ranges`,
                `allowed`, `max_change` and `costs`; and `margin`, `count`, `max_columns` and
                `propagate`. docs/changes.md describes them.
        """
        components = self.components
        rows = self._conform_row(row)
        return find_recourse(components.recourse_tables, components.settings, rows, **options)[0]

    def _coerce_rows(self, X: TableLike) -> pd.DataFrame:
        return coerce_rows(X, self.components.space.all_columns)

    def _conform_row(self, row: RowLike) -> pd.DataFrame:
        input_row = coerce_single_row(row, self.components.space.all_columns)
        return self.components.predictor.conform_rows(input_row)
