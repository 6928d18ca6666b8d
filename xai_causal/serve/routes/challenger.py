"""The route that explains why a challenger's score of one row differs from the served model's."""

from typing import get_type_hints

from fastapi import Request, Response

from xai_causal._utils.types import JsonObject
from xai_causal.data.validation import coerce_single_row
from xai_causal.explain.explainer import Explainer
from xai_causal.inspection.diff.model_pair import build_model_pair, explain_disagreement
from xai_causal.serve import response_schemas
from xai_causal.serve.request_types import (
    build_request_model,
    build_request_types,
    build_typed_dict,
)
from xai_causal.serve.routes.context import RouteContext


def add_challenger_route(context: RouteContext, challenger: Explainer) -> None:
    components = context.explainer.components
    pair = build_model_pair((components.pipeline, challenger.components.pipeline), None)
    types = context.request_types
    row_fields = get_type_hints(build_request_types(challenger).row, include_extras=True)
    row_fields |= get_type_hints(types.row, include_extras=True)
    row_type = build_typed_dict("RowOfBothModels", row_fields, extra="ignore")
    body_schema = build_request_model(
        "CompareModels", row=(row_type, ...), of=(types.outcome, None)
    )

    def explain_row(row: JsonObject, of: str | float | None) -> JsonObject:
        input_row = coerce_single_row(row, components.space.all_columns)
        (identifier,) = components.naming.resolve_identifiers(input_row)
        return explain_disagreement(pair, (input_row, input_row), identifier, of).to_dict()

    async def handle_request(request: Request, body: body_schema) -> Response:  # type: ignore[valid-type]
        return await context.compute_response(request, lambda: explain_row(**dict(body)))

    context.add_route(
        "POST",
        "/compare-models",
        handle_request,
        response_schema=response_schemas.ScoreChange,
        description="Why the challenger's score of this row differs from the served model's.",
    )
