"""An access log that holds no text from a client, since a URL may contain ids and values."""

import logging
import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from xai_causal.serve.middleware import get_route_path

OMITTED = "-"

logger = logging.getLogger("xai_causal.serve.access")


class AccessLogMiddleware:
    """Logs each request's method, route, status and duration, at the level INFO."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not logger.isEnabledFor(logging.INFO):
            await self.app(scope, receive, send)
            return

        method = scope["method"] if scope["method"] in HTTPMethod else OMITTED
        path = get_route_path(scope)
        if not any(getattr(route, "path", None) == path for route in scope["app"].routes):
            path = OMITTED
        status = OMITTED  # remains if the client disconnects before the response

        async def record_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        start_time = time.perf_counter()
        try:
            await self.app(scope, receive, record_status)
        finally:
            elapsed_milliseconds = 1000 * (time.perf_counter() - start_time)
            logger.info("%s %s %s %.1f ms", method, path, status, elapsed_milliseconds)
