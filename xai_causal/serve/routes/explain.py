"""The routes `/explain` and `/explain-many`."""

# The request schemas are built at run time, so mypy cannot check them as types.
# mypy: disable-error-code="valid-type"

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd
from fastapi import Request, Response
from pydantic import BaseModel

from xai_causal.batch.row_errors import iter_row_errors
from xai_causal.data.validation import coerce_rows
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.rendering.layouts import Style
from xai_causal.rendering.notices import Notice
from xai_causal.serve import response_schemas
from xai_causal.serve.errors import convert_to_http_error
from xai_causal.serve.explain_requests import (
    ExplainOptions,
    ExplanationFormat,
    build_explain_schemas,
    explain_batch,
    format_explanation,
    is_batchable,
    resolve_explain_options,
)
from xai_causal.serve.routes.context import MEDIA_TYPES, RouteContext, build_response, encode_json


class _RowRequest(NamedTuple):
    options: ExplainOptions
    output_format: ExplanationFormat
    style: Style


def add_explain_routes(context: RouteContext, max_rows: int) -> None:
    single_row_schema, many_rows_schema = build_explain_schemas(context.request_types, max_rows)
    _add_single_row_route(context, single_row_schema)
    _add_many_rows_route(context, many_rows_schema)


def _add_single_row_route(context: RouteContext, body_schema: type[BaseModel]) -> None:
    explainer = context.explainer
    build_batch_responses = partial(_build_batch_responses, explainer)

    async def explain_row(
        request: Request,
        body: body_schema,
        format: ExplanationFormat = "json",
        style: Style = "standard",
    ) -> Response:
        """Explain one row."""
        options = resolve_explain_options(explainer, body, style)
        row_request = _RowRequest(options, format, style)
        if is_batchable(options):
            return await context.queue.run_in_batch(build_batch_responses, row_request, request)
        return await context.queue.run_task(
            lambda: _build_row_response(row_request, explainer.explain(**options)), request
        )

    context.add_route(
        "POST",
        "/explain",
        explain_row,
        response_schema=response_schemas.Explanation,
        other_formats=("text", "markdown", "html"),
    )


def _add_many_rows_route(context: RouteContext, body_schema: type[BaseModel]) -> None:
    explainer = context.explainer

    async def explain_rows(
        request: Request,
        body: body_schema,
        format: ExplanationFormat = "json",
        style: Style = "standard",
    ) -> Response:
        """Explain several rows. The reply is a JSON array, of strings for any format but json."""
        components = explainer.components
        options = resolve_explain_options(explainer, body, style)
        rows = coerce_rows(options.pop("rows"), components.space.all_columns)
        identifiers = components.naming.resolve_identifiers(rows, options.pop("ids", None))
        notices: list[Sequence[Notice]] = []

        def explain_chunk(chunk: slice) -> list[bytes]:
            batch = explainer.explain_many(rows.iloc[chunk], ids=identifiers[chunk], **options)
            if style == "letter":
                notices.extend(explanation.notices for explanation in batch)
            contents = (format_explanation(explanation, format, style) for explanation in batch)
            return [encode_json(content) for content in contents]

        await context.queue.run_task(lambda: _reject_invalid_rows(explainer, rows), request)
        encoded_rows = await context.queue.run_in_chunks(explain_chunk, len(rows), request)
        response = Response(b"[%b]" % b",".join(encoded_rows), media_type=MEDIA_TYPES["json"])
        _add_notice_header(response, notices)
        return response

    context.add_route(
        "POST",
        "/explain-many",
        explain_rows,
        response_schema=list[response_schemas.Explanation] | list[str],
    )


def _build_batch_responses(
    explainer: Explainer, row_requests: list[_RowRequest]
) -> list[Response | Exception]:
    outcomes = explain_batch(explainer, [row_request.options for row_request in row_requests])
    responses: list[Response | Exception] = []
    for row_request, outcome in zip(row_requests, outcomes, strict=True):
        if isinstance(outcome, Exception):
            responses.append(outcome)
            continue
        try:
            responses.append(_build_row_response(row_request, outcome))
        except Exception as error:  # a user's template may fail for one row or one format
            responses.append(error)
    return responses


def _build_row_response(row_request: _RowRequest, explanation: Explanation) -> Response:
    content = format_explanation(explanation, row_request.output_format, row_request.style)
    response = build_response(content, row_request.output_format)
    if row_request.style == "letter":
        _add_notice_header(response, [explanation.notices])
    return response


def _add_notice_header(response: Response, notices_by_row: Sequence[Sequence[Notice]]) -> None:
    """Sum up the letters' notices in headers, which their addressees do not see."""
    kinds_by_row = [{notice.kind for notice in notices} for notices in notices_by_row]
    row_indices = [str(index) for index, kinds in enumerate(kinds_by_row) if "protected" in kinds]
    if row_indices:
        response.headers["X-Protected-Reasons"] = ",".join(row_indices)
    letter_counts = Counter(kind for kinds in kinds_by_row for kind in kinds)
    if letter_counts:
        entries = (f"{kind}={count}" for kind, count in sorted(letter_counts.items()))
        response.headers["X-Letter-Notices"] = ", ".join(entries)


def _reject_invalid_rows(explainer: Explainer, rows: pd.DataFrame) -> None:
    for row_index, error in iter_row_errors(explainer.components.predictor, rows):
        raise convert_to_http_error(error, row_index)
