"""The routes for the causal graph, the health check and the HTML form."""

from functools import cache
from typing import Any, Literal

from fastapi import Request, Response

from xai_causal._utils.types import JsonObject
from xai_causal.serve.errors import HTTPError
from xai_causal.serve.page import FormPage
from xai_causal.serve.routes.context import RouteContext


def add_graph_route(context: RouteContext) -> None:
    @cache
    def export_graph(output_format: str, by: str) -> JsonObject | str:
        graph = context.explainer.components.causal_model.public_graph
        if output_format == "json":
            return graph.to_dict()
        return getattr(graph, f"to_{output_format}")(by=by)

    async def get_graph(
        request: Request,
        format: Literal["json", "text", "dot", "graphml", "svg"] = "json",
        by: Literal["column", "value"] = "column",
    ) -> Response:
        """The causal graph."""
        return await context.compute_response(request, lambda: export_graph(format, by), format)

    context.add_route(
        "GET",
        "/graph",
        get_graph,
        response_schema=dict[str, Any],
        other_formats=("text", "dot", "graphml", "svg"),
    )


def add_health_route(context: RouteContext) -> None:
    provenance = context.explainer.components.context.provenance._asdict()

    @context.app.head("/health", include_in_schema=False)
    @context.app.get("/health", name="health", operation_id="health")
    async def get_health(response: Response) -> dict[str, str]:
        """Whether the server is up, and its model answers. It needs no token."""
        if context.queue.is_stalled:
            response.status_code = 503
            return {"status": "stalled", **provenance}
        return {"status": "ok", **provenance}


def add_page_routes(context: RouteContext, page: FormPage) -> None:
    @context.app.get("/", include_in_schema=False)
    async def get_form() -> Response:
        return page.render_empty_form()

    @context.app.post("/", include_in_schema=False)
    async def submit_form(request: Request) -> Response:
        body = await request.body()
        try:
            return await context.queue.run_task(lambda: page.handle_submission(body), request)
        except HTTPError as error:
            return page.render_error(body, error)
