"""From input rows to their explanations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xai_causal._utils.progress import create_progress_bar
from xai_causal._utils.types import Scalar
from xai_causal.argumentation.attribution_batch import compute_attribution_batch
from xai_causal.argumentation.builder import ExplanationBuilder, iter_explanations
from xai_causal.counterfactual.imputation import impute_row
from xai_causal.counterfactual.recourse import find_recourse
from xai_causal.data.row_batch import RowBatch
from xai_causal.errors import XaiCausalError
from xai_causal.explain.components import Components
from xai_causal.explain.recorded_options import serialize_options
from xai_causal.explain.result import Explanation, Explanations
from xai_causal.explain.sensitivity import attach_sensitivity
from xai_causal.models.decision import DecisionRule
from xai_causal.models.outputs import find_class_index
from xai_causal.rendering.strike_plan import REDUCED_STRIKE_SETS

type RecourseRequest = bool | Mapping[str, Any] | None


def parse_recourse_argument(recourse: RecourseRequest) -> dict[str, Any] | None:
    """Return the keywords of the recourse search, or None if no search is requested."""
    if isinstance(recourse, Mapping):
        return dict(recourse)
    if recourse is None or isinstance(recourse, bool | np.bool_):
        return {} if recourse else None
    raise XaiCausalError(f"recourse must be True, False or a dict of keywords, got {recourse!r}.")


def explain_rows(
    components: Components,
    input_rows: pd.DataFrame,
    *,
    ids: Sequence[object] | None,
    versus: Scalar,
    recourse_options: Mapping[str, Any] | None,
    progress: bool,
) -> Explanations:
    predictor = components.predictor
    rows = predictor.conform_batch(input_rows)
    identifiers = components.naming.resolve_identifiers(input_rows, ids)
    rival_index = _find_rival_index(predictor.decision, versus)

    explanations = []
    with (
        predictor.diagnose_missing_values(rows.frame),
        create_progress_bar("Explaining", len(rows), show=progress) as progress_bar,
    ):
        for explanation in iter_explanations(
            Explanation, components.pipeline, rows, identifiers, rival_index
        ):
            explanations.append(explanation)
            progress_bar.update()

    explanations = attach_sensitivity(components, explanations, rows)
    if recourse_options is not None and explanations:
        explanations = attach_recourse(components, explanations, rows.frame, recourse_options)
    if options := serialize_options(versus=versus, recourse=recourse_options):
        explanations = [replace(explanation, options=options) for explanation in explanations]
    return Explanations(tuple(explanations), input_rows.index)


def attach_recourse(
    components: Components,
    explanations: Sequence[Explanation],
    rows: pd.DataFrame,
    recourse_options: Mapping[str, Any],
) -> list[Explanation]:
    """Return copies of the `explanations` of conformed `rows`, with their counterfactuals."""
    changes_by_row = find_recourse(
        components.recourse_tables, components.settings, rows, **recourse_options
    )
    return [
        replace(explanation, recourse=tuple(changes))
        for explanation, changes in zip(explanations, changes_by_row, strict=True)
    ]


def explain_incomplete_row(
    components: Components,
    input_row: pd.DataFrame,
    unknown_features: Sequence[str],
    *,
    ids: Sequence[object] | None,
    versus: Scalar,
) -> Explanation:
    """Explain one row, averaging over imputations of `unknown_features`, which it may lack."""
    imputations = impute_row(components.imputer, input_row, unknown_features)
    rows = RowBatch.from_frame(components.space, imputations.placeholder_row)
    shapley_values = imputations.compute_shapley_values()
    batch = compute_attribution_batch(components.pipeline, rows, imputations, shapley_values)
    identifiers = components.naming.resolve_identifiers(input_row, ids)
    rival_index = _find_rival_index(components.predictor.decision, versus)
    builder = ExplanationBuilder(batch)
    explanations = list(builder.build_explanations(Explanation, identifiers, rival_index))
    # Each coalition is evaluated once per imputation, so there are fewer of them.
    (explanation,) = attach_sensitivity(
        components, explanations, rows, max_strike_sets=REDUCED_STRIKE_SETS, evaluation=imputations
    )
    return replace(explanation, options=serialize_options(versus=versus, unknown=unknown_features))


def _find_rival_index(decision: DecisionRule, versus: Scalar) -> int | None:
    if versus is None:
        return None
    if decision.task != "multiclass":
        raise XaiCausalError(
            f"versus needs a model with more than two classes, got a {decision.task} model."
        )
    return find_class_index(versus, decision.class_labels)
