"""The state and the helpers that all routes share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.params import Depends

from xai_causal.explain.explainer import Explainer
from xai_causal.serve.request_queue import RequestQueue
from xai_causal.serve.request_types import RequestTypes
from xai_causal.settings import get_type_adapter

MEDIA_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "markdown": "text/markdown",
    "html": "text/html",
    "apx": "text/plain",
    "dot": "text/vnd.graphviz",
    "graphml": "application/xml",
    "svg": "image/svg+xml",
}


@dataclass(frozen=True)
class RouteContext:
    app: FastAPI
    explainer: Explainer
    request_types: RequestTypes
    queue: RequestQueue
    dependencies: Sequence[Depends]

    def add_route(
        self,
        method: str,
        path: str,
        endpoint: Callable[..., Awaitable[Response]],
        *,
        response_schema: object,
        other_formats: Sequence[str] = (),
        description: str | None = None,
    ) -> None:
        """Register a documented route. `other_formats` are its response formats besides JSON."""
        operation_id = path.removeprefix("/").replace("-", "_")
        other_content: dict[str, dict] = {MEDIA_TYPES[name]: {} for name in other_formats}
        self.app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=operation_id,
            operation_id=operation_id,
            description=description,
            response_model=response_schema,
            responses={200: {"content": other_content}},
            dependencies=self.dependencies,
        )

    async def compute_response(
        self, request: Request, compute_content: Callable[[], object], output_format: str = "json"
    ) -> Response:
        """Compute and encode the response's content on the queue's thread."""
        return await self.queue.run_task(
            lambda: build_response(compute_content(), output_format), request
        )


def build_response(content: object, output_format: str) -> Response:
    body = encode_json(content) if output_format == "json" else content
    return Response(body, media_type=MEDIA_TYPES[output_format])


def encode_json(value: object) -> bytes:
    return get_type_adapter(object).dump_json(value)
