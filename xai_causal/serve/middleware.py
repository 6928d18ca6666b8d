"""ASGI middleware for authorization, request limits and security headers."""

import asyncio

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from xai_causal.serve.access import AccessPolicy
from xai_causal.serve.errors import HTTPError, build_busy_error, convert_to_http_error

BODY_TIMEOUT_SECONDS = 30
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'self'"
)
_SECURITY_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": CONTENT_SECURITY_POLICY.encode(),
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}


class LimitMiddleware:
    """Authorizes requests, and bounds memory to `max_requests` bodies of `max_body` bytes."""

    def __init__(
        self, app: ASGIApp, access_policy: AccessPolicy, max_body: int, max_requests: int
    ) -> None:
        self.app = app
        self.access_policy = access_policy
        self.max_body = max_body
        self.max_requests = max_requests
        self.active_request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A health probe has no token, uses any address, and must pass while the queue is full.
        if scope["type"] != "http" or _is_health_check(scope):
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_SECURITY_HEADERS | dict(message["headers"])).items())
            await send(message)

        request = Request(scope, receive)
        try:
            await self._handle_request(request, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            accepts_html = request.headers.get("accept", "").startswith("text/html")
            response = convert_to_http_error(error).build_response(as_html=accepts_html)
            await response(scope, receive, send_with_headers)

    async def _handle_request(self, request: Request, send: Send) -> None:
        self.access_policy.authorize_request(request)
        if self.active_request_count >= self.max_requests:
            raise build_busy_error()
        self.active_request_count += 1
        try:
            buffered_messages = [{"type": "http.request", "body": await self._read_body(request)}]

            async def receive_buffered() -> Message:
                return buffered_messages.pop() if buffered_messages else await request.receive()

            await self.app(request.scope, receive_buffered, send)
        finally:
            self.active_request_count -= 1

    async def _read_body(self, request: Request) -> bytes:
        """Read the body, counting bytes on arrival since a chunked body has no Content-Length."""
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > self.max_body:
                        raise HTTPError(413, f"The body must have at most {self.max_body:,} bytes.")
        except TimeoutError:
            message = f"The body must arrive within {BODY_TIMEOUT_SECONDS} seconds."
            raise HTTPError(408, message) from None
        return bytes(body)


def get_route_path(scope: Scope) -> str:
    """Return the request's path without the prefix at which the app is mounted."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


def _is_health_check(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD") and get_route_path(scope) == "/health"
