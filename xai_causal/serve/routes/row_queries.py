"""The POST routes that answer a query about one row with JSON.

To add one, write its request schema and its handler, and list both in `ROW_QUERIES`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

from xai_causal._utils.types import JsonObject
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.stable_ranges import convert_ranges_to_records
from xai_causal.serve import response_schemas
from xai_causal.serve.request_types import (
    RequestTypes,
    build_request_model,
    convert_body_to_options,
)
from xai_causal.serve.routes.context import RouteContext


@dataclass(frozen=True)
class RowQuery:
    """A route whose `handler` takes the explainer and the body's keys as keyword arguments."""

    path: str
    description: str
    build_request_schema: Callable[[RequestTypes], type[BaseModel]]
    handler: Callable[..., object]
    response_schema: object


def _build_what_if_schema(types: RequestTypes) -> type[BaseModel]:
    return build_request_model(
        "WhatIf", row=(types.row, ...), changes=(types.changes, ...), propagate=(bool, True)
    )


def _handle_what_if(explainer: Explainer, **options: Any) -> JsonObject:
    return explainer.what_if(**options).to_dict()


def _build_recourse_schema(types: RequestTypes) -> type[BaseModel]:
    return build_request_model("Recourse", row=(types.row, ...), **types.recourse_fields)


def _handle_recourse(explainer: Explainer, **options: Any) -> list[JsonObject]:
    return [change.to_dict() for change in explainer.recourse(**options)]


def _build_without_schema(types: RequestTypes) -> type[BaseModel]:
    return build_request_model("Without", row=(types.row, ...), facts=(types.feature_names, ...))


def _handle_without(explainer: Explainer, **options: Any) -> JsonObject:
    return explainer.evaluate_without(**options).to_dict()


def _build_stable_ranges_schema(types: RequestTypes) -> type[BaseModel]:
    return build_request_model("StableRanges", row=(types.row, ...))


def _handle_stable_ranges(explainer: Explainer, **options: Any) -> list[JsonObject]:
    return convert_ranges_to_records(explainer.find_stable_ranges(**options))


def _build_change_schema(types: RequestTypes) -> type[BaseModel]:
    return build_request_model(
        "ExplainChange", before=(types.row, ...), after=(types.row, ...), of=(types.outcome, None)
    )


def _handle_change(explainer: Explainer, **options: Any) -> JsonObject:
    return explainer.explain_change(**options).to_dict()


ROW_QUERIES = (
    RowQuery(
        path="/explain-change",
        description="Why the score moved between two versions of a row.",
        build_request_schema=_build_change_schema,
        handler=_handle_change,
        response_schema=response_schemas.ScoreChange,
    ),
    RowQuery(
        path="/what-if",
        description="Set columns, let their effects follow, and ask the model again.",
        build_request_schema=_build_what_if_schema,
        handler=_handle_what_if,
        response_schema=response_schemas.Change,
    ),
    RowQuery(
        path="/recourse",
        description="Small, plausible changes that flip the decision, best first.",
        build_request_schema=_build_recourse_schema,
        handler=_handle_recourse,
        response_schema=list[response_schemas.Change],
    ),
    RowQuery(
        path="/without",
        description="The prediction if the model did not know the given facts of this row.",
        build_request_schema=_build_without_schema,
        handler=_handle_without,
        response_schema=response_schemas.Ablation,
    ),
    RowQuery(
        path="/stable-ranges",
        description="For each fact, the values over which the decision holds, all else unchanged.",
        build_request_schema=_build_stable_ranges_schema,
        handler=_handle_stable_ranges,
        response_schema=list[response_schemas.StableRangeRecord],
    ),
)


def add_row_query_routes(context: RouteContext) -> None:
    for query in ROW_QUERIES:
        _add_row_query_route(context, query)


def _add_row_query_route(context: RouteContext, query: RowQuery) -> None:
    body_schema = query.build_request_schema(context.request_types)

    async def handle_request(request: Request, body: body_schema) -> Response:  # type: ignore[valid-type]
        options = convert_body_to_options(body)
        return await context.compute_response(
            request, lambda: query.handler(context.explainer, **options)
        )

    context.add_route(
        "POST",
        query.path,
        handle_request,
        response_schema=query.response_schema,
        description=query.description,
    )
