"""The schemas of explain requests, and their evaluation. Nothing here depends on HTTP."""

# The request schemas are built at run time, so mypy cannot check them as types.
# mypy: disable-error-code="valid-type"

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from xai_causal._utils.types import JsonObject
from xai_causal.batch.row_errors import bisect_failures
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.rendering.layouts import Style, get_default_recourse
from xai_causal.serve.request_types import (
    FieldDefinitions,
    RequestTypes,
    build_request_model,
    convert_body_to_options,
)

# A `type` statement would publish this alias as a named component in OpenAPI.
ExplanationFormat = Literal["json", "text", "markdown", "html", "apx"]
type ExplainOptions = dict[str, Any]  # the keyword arguments of `Explainer.explain`


def build_explain_schemas(
    types: RequestTypes, max_rows: int
) -> tuple[type[BaseModel], type[BaseModel]]:
    """Return the request schemas for one row, and for up to `max_rows` rows."""
    search_schema = build_request_model("Search", **types.recourse_fields)
    shared_fields: FieldDefinitions = {
        "versus": (types.outcome, None),
        "recourse": (bool | search_schema, False),
    }
    row_description = "Every column, apart from those named in `unknown`."
    single_row_schema = build_request_model(
        "Explain",
        row=(types.partial_row, Field(description=row_description)),
        id=(types.identifier, None),
        unknown=(types.feature_names | None, None),
        what_if=(types.changes | None, None),
        propagate=(bool, True),
        **shared_fields,
    )
    many_rows_schema = build_request_model(
        "ExplainMany",
        rows=(list[types.row], Field(max_length=max_rows, fail_fast=True)),  # type: ignore[name-defined]
        ids=(list[types.identifier] | None, Field(None, max_length=max_rows)),  # type: ignore[name-defined]
        **shared_fields,
    )
    return single_row_schema, many_rows_schema


def resolve_explain_options(explainer: Explainer, body: BaseModel, style: Style) -> ExplainOptions:
    """Return the keyword arguments for `body`, with the recourse search that `style` needs."""
    options = convert_body_to_options(body)
    if options["recourse"] is False and not options.get("unknown"):
        options["recourse"] = get_default_recourse(explainer.components.settings, style)
    return options


def is_batchable(options: ExplainOptions) -> bool:
    """Return whether `explain_batch` accepts `options`. A search would delay its whole batch."""
    return options["recourse"] is False and not options.get("unknown") and "what_if" not in options


def explain_batch(
    explainer: Explainer, requests: Sequence[ExplainOptions]
) -> list[Explanation | Exception]:
    """Return what `explainer.explain` returns or raises for each request, in few model calls."""
    indices_by_key = defaultdict(list)
    for index, options in enumerate(requests):
        indices_by_key[_get_group_key(options)].append(index)

    explain_subset = partial(_explain_subset, explainer, requests)
    outcomes: dict[int, Explanation | Exception] = {}
    for group_indices in indices_by_key.values():
        for indices, outcome in bisect_failures(explain_subset, np.array(group_indices)):
            subset_outcomes = [outcome] if isinstance(outcome, Exception) else outcome
            outcomes.update(zip(indices.tolist(), subset_outcomes, strict=True))
    return [outcomes[index] for index in range(len(requests))]


def format_explanation(
    explanation: Explanation, output_format: ExplanationFormat, style: Style
) -> JsonObject | str:
    if output_format == "json":
        return explanation.to_dict()
    if output_format == "apx":
        return explanation.framework.to_apx()
    return getattr(explanation, f"to_{output_format}")(style=style)


def _get_group_key(options: ExplainOptions) -> Hashable:
    """Return a key that is equal for requests that can share one call of `explain_many`."""
    # In a table of rows with different keys, an absent column would become a missing value.
    column_names = frozenset(options["row"])
    return column_names, "id" in options, repr(options.get("versus"))


def _explain_subset(
    explainer: Explainer, requests: Sequence[ExplainOptions], indices: np.ndarray
) -> Sequence[Explanation]:
    subset = [requests[index] for index in indices]
    rows = [options["row"] for options in subset]
    ids = [options["id"] for options in subset] if "id" in subset[0] else None
    return explainer.explain_many(rows, ids=ids, versus=subset[0].get("versus"))
