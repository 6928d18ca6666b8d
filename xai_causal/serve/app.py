"""Assemble the FastAPI app from its middleware and routes."""

from collections.abc import Collection

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from xai_causal import __version__
from xai_causal._utils.types import TableLike
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.serve.access import AccessPolicy, resolve_token
from xai_causal.serve.access_log import AccessLogMiddleware
from xai_causal.serve.errors import convert_validation_error
from xai_causal.serve.middleware import LimitMiddleware
from xai_causal.serve.page import build_form_page
from xai_causal.serve.request_queue import RequestQueue
from xai_causal.serve.request_types import MAX_BODY_BYTES, MAX_REQUESTS, build_request_types
from xai_causal.serve.response_schemas import Problem
from xai_causal.serve.routes.challenger import add_challenger_route
from xai_causal.serve.routes.context import RouteContext
from xai_causal.serve.routes.explain import add_explain_routes
from xai_causal.serve.routes.row_queries import add_row_query_routes
from xai_causal.serve.routes.site import add_graph_route, add_health_route, add_page_routes


def create_app(
    explainer: Explainer,
    *,
    rows: TableLike | None = None,
    challenger: Explainer | None = None,
    token: str | None = None,
    hosts: Collection[str] = (),
    max_body: int = MAX_BODY_BYTES,
    max_rows: int = 1_000,
    max_requests: int = MAX_REQUESTS,
    max_wait: float = 30,
) -> FastAPI:
    """Return an ASGI app, to run or to mount, that serves a fitted explainer.

    Args:
        explainer: A fitted explainer.
        rows: A table whose rows the page may look up by id. Every user of the page can read them.
        challenger: The explainer of a second model, for the route `/compare-models`.
        token: The token that clients must send. Defaults to the environment variable
            XAI_CAUSAL_TOKEN. Without a token, the app serves only loopback clients.
        hosts: Other hostnames to serve without a token, if the parent service authenticates users.
        max_body: The maximum size of a request body, in bytes.
        max_rows: The maximum number of rows in a request.
        max_requests: The maximum number of concurrent requests.
        max_wait: The maximum time that a request waits in the queue, in seconds.
    """
    token = resolve_token(token)
    hostnames = [hosts] if isinstance(hosts, str) else hosts
    request_types = build_request_types(explainer)
    formatter = ExplanationFormatter(_warm_up_caches(explainer))
    page = build_form_page(explainer, request_types.partial_row, formatter, rows)

    app = FastAPI(
        title=f"xai-causal: {explainer.graph_.target}",
        version=__version__,
        docs_url=None,  # both documentation pages would load scripts from another site
        redoc_url=None,
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
        exception_handlers={RequestValidationError: _handle_validation_error},
    )
    app.add_middleware(
        LimitMiddleware,
        access_policy=AccessPolicy(token, {hostname.lower() for hostname in hostnames}),
        max_body=max_body,
        max_requests=max_requests,
    )
    app.add_middleware(AccessLogMiddleware)  # outermost, so that it logs rejected requests too
    context = RouteContext(
        app=app,
        explainer=explainer,
        request_types=request_types,
        queue=RequestQueue(queue_timeout=max_wait),
        # The middleware checks the token. This dependency only documents it in OpenAPI.
        dependencies=[Security(HTTPBearer(auto_error=False))] if token else [],
    )
    add_explain_routes(context, max_rows)
    add_row_query_routes(context)
    if challenger is not None:
        add_challenger_route(context, challenger)
    add_graph_route(context)
    add_health_route(context)
    add_page_routes(context, page)
    return app


def _warm_up_caches(explainer: Explainer) -> Explanation:
    """Explain and render one row now, since a mounted app receives no startup event."""
    explanation = explainer.explain(explainer.components.sample.data.head(1))
    explanation.to_text()
    explanation.to_dict()
    return explanation


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    return convert_validation_error(error).build_response()
