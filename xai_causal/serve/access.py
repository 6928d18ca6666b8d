"""Authentication and origin checks. Without a token, only loopback clients are served."""

import base64
import hmac
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address

from fastapi import Request

from xai_causal.errors import XaiCausalError
from xai_causal.serve.errors import HTTPError

TOKEN_ENVIRONMENT_VARIABLE = "XAI_CAUSAL_TOKEN"


def resolve_token(token: str | None = None) -> str | None:
    """Return the validated `token`, which defaults to the environment variable's value."""
    if token is None:
        token = os.environ.get(TOKEN_ENVIRONMENT_VARIABLE) or None
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise XaiCausalError(
            "token must be one or more printable ASCII characters, without spaces."
        )
    return token


@lru_cache(maxsize=64)  # parsing an address is most of the cost of authorizing a request
def is_loopback(host: str) -> bool | None:
    """Return whether `host` is a loopback address, or None for a hostname other than localhost."""
    try:
        address = ip_address(host)
    except ValueError:
        return True if host.lower() == "localhost" else None
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@dataclass(frozen=True)
class AccessPolicy:
    token: str | None = field(repr=False)
    allowed_hosts: Collection[str]

    def authorize_request(self, request: Request) -> None:
        """Raise an `HTTPError` with status 401 or 403 unless `request` may be served."""
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        scheme = scheme.lower()
        if self.token is None:
            self._check_host(request)
        elif not hmac.compare_digest(_parse_credentials(scheme, credentials), self.token.encode()):
            raise _build_authentication_error(request)
        elif scheme == "bearer":
            return  # browsers never add a bearer token automatically, so CSRF is impossible
        if _is_cross_site_request(request):
            raise HTTPError(403, "Cross-site requests are refused.")

    def _check_host(self, request: Request) -> None:
        """Reject an unknown Host header, which prevents DNS rebinding."""
        host_header = request.headers.get("host", "")
        hostname = re.sub(r":\d*$", "", host_header).strip("[]").lower()
        if hostname in self.allowed_hosts:
            return
        server = request.scope.get("server")
        server_address = server[0] if server else ""
        # An in-process client, such as TestClient, reports a hostname instead of an IP address.
        is_server_local = is_loopback(server_address) is not False
        is_hostname_local = is_loopback(hostname) or (hostname and hostname == server_address)
        if not (is_server_local and is_hostname_local):
            raise HTTPError(
                403,
                f"Without a token, only localhost is served. Set {TOKEN_ENVIRONMENT_VARIABLE}, "
                "or pass this host to create_app in `hosts`.",
            )


def _build_authentication_error(request: Request) -> HTTPError:
    # A Basic challenge makes a browser prompt for the token, with no script and no cookie.
    challenge = "Basic" if "text/html" in request.headers.get("accept", "") else "Bearer"
    return HTTPError(
        401,
        "Send the token as 'Authorization: Bearer TOKEN', or as a browser's password.",
        headers={"WWW-Authenticate": f'{challenge} realm="xai-causal"'},
    )


def _parse_credentials(scheme: str, credentials: str) -> bytes:
    """Return the bearer token or the Basic password, or empty bytes if there is neither."""
    if scheme == "bearer":
        return credentials.strip().encode()
    if scheme != "basic":
        return b""
    try:
        _, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return b""
    return password


def _is_cross_site_request(request: Request) -> bool:
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False  # the linking page cannot read the response to a top-level navigation
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
