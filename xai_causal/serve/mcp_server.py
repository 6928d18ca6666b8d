"""A Model Context Protocol server whose tools are the HTTP API's queries about one row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO

import anyio
import mcp_types
from fastapi.exceptions import RequestValidationError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ValidationError, create_model

from xai_causal import __version__
from xai_causal._utils.types import JsonObject
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.explain.explainer import Explainer
from xai_causal.rendering.layouts import Style
from xai_causal.serve.errors import (
    build_busy_error,
    convert_to_http_error,
    convert_validation_error,
)
from xai_causal.serve.explain_requests import build_explain_schemas, resolve_explain_options
from xai_causal.serve.request_types import (
    MAX_BODY_BYTES,
    MAX_REQUESTS,
    build_request_types,
    convert_body_to_options,
)
from xai_causal.serve.routes.context import encode_json
from xai_causal.serve.routes.row_queries import ROW_QUERIES, RowQuery

_EXPLAIN_DESCRIPTION = (
    "Why the model gives this row its prediction, with the arguments for and against it. "
    "To ask why not another class of a multiclass model, name that class in `versus`. "
    "List the columns whose values are not known in `unknown`."
)


@dataclass(frozen=True)
class _Tool:
    """`handler` returns the text and the structured content for a validated request."""

    name: str
    description: str
    request_schema: type[BaseModel]
    handler: Callable[[Any], tuple[str, JsonObject]]

    def build_definition(self) -> mcp_types.Tool:
        return mcp_types.Tool(
            name=self.name,
            description=self.description,
            input_schema=self.request_schema.model_json_schema(),
            annotations=mcp_types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )


async def serve_stdio(explainer: Explainer, output: TextIO) -> None:
    """Answer the requests on standard input until it closes, and write responses to `output`."""
    server = _build_server(explainer)
    async with stdio_server(stdout=anyio.wrap_file(output)) as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def _build_server(explainer: Explainer) -> Server:
    tools = {tool.name: tool for tool in _iter_tools(explainer)}
    definitions = [tool.build_definition() for tool in tools.values()]
    limiter = anyio.CapacityLimiter(1)  # a model may not be thread-safe

    async def list_tools(_: ServerRequestContext, __: object) -> mcp_types.ListToolsResult:
        return mcp_types.ListToolsResult(tools=definitions)

    async def call_tool(
        _: ServerRequestContext, params: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult:
        try:
            check_choices("tool", [params.name], tools)
            tool = tools[params.name]
            body = _validate_arguments(tool.request_schema, params.arguments or {})
            if limiter.statistics().tasks_waiting >= MAX_REQUESTS:
                raise build_busy_error()
            text, content = await anyio.to_thread.run_sync(tool.handler, body, limiter=limiter)
        except Exception as error:
            message = convert_to_http_error(error).detail  # this omits a model's own message
            return mcp_types.CallToolResult(
                content=[mcp_types.TextContent(text=message)], is_error=True
            )
        return mcp_types.CallToolResult(
            content=[mcp_types.TextContent(text=text)], structured_content=content
        )

    return Server(
        "xai-causal",
        version=__version__,
        instructions=f"Explains a tabular model's predictions of {explainer.graph_.target}.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _iter_tools(explainer: Explainer) -> Iterator[_Tool]:
    request_types = build_request_types(explainer)
    body_schema, _ = build_explain_schemas(request_types, max_rows=1)
    explain_schema = create_model("Explain", __base__=body_schema, style=(Style, "standard"))
    yield _Tool("explain", _EXPLAIN_DESCRIPTION, explain_schema, partial(_explain_row, explainer))
    for query in ROW_QUERIES:
        yield _Tool(
            name=query.path.removeprefix("/").replace("-", "_"),
            description=query.description,
            request_schema=query.build_request_schema(request_types),
            handler=partial(_run_row_query, explainer, query),
        )


def _explain_row(explainer: Explainer, body: Any) -> tuple[str, JsonObject]:
    options = resolve_explain_options(explainer, body, body.style)
    style = options.pop("style")
    explanation = explainer.explain(**options)
    return explanation.to_text(style=style), explanation.to_dict()


def _run_row_query(
    explainer: Explainer, query: RowQuery, body: BaseModel
) -> tuple[str, JsonObject]:
    result = query.handler(explainer, **convert_body_to_options(body))
    # A list is wrapped, since clients expect an object as structured content.
    content = result if isinstance(result, dict) else {"result": result}
    return encode_json(content).decode(), content


def _validate_arguments(schema: type[BaseModel], arguments: JsonObject) -> BaseModel:
    byte_count = len(encode_json(arguments))
    if byte_count > MAX_BODY_BYTES:
        raise XaiCausalError(
            f"arguments must have at most {MAX_BODY_BYTES:,} bytes, got {byte_count:,}."
        )
    try:
        return schema.model_validate(arguments)
    except ValidationError as error:
        details = [item | {"loc": ("body", *item["loc"])} for item in error.errors()]
        raise convert_validation_error(RequestValidationError(details)) from None
