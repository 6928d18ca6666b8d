"""Error responses. All have one JSON structure, and none reveals the server's internals."""

import json
import logging
from collections.abc import Mapping

from fastapi import Response
from fastapi.exceptions import RequestValidationError

from xai_causal._utils.templating.environment import render_template
from xai_causal.batch.row_errors import Failure
from xai_causal.errors import ModelError, XaiCausalError

MAX_MESSAGE_LENGTH = 500

logger = logging.getLogger("xai_causal.serve")


class HTTPError(Exception):
    """An error for the client. `field` and the zero-based `row` locate it in the request."""

    def __init__(
        self,
        status_code: int,
        detail: str,
        *,
        field: str | None = None,
        row: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status_code = status_code
        self.detail = detail[:MAX_MESSAGE_LENGTH]
        self.field = field and field[:MAX_MESSAGE_LENGTH]
        self.row = row
        self.headers = headers or {}

    def build_response(self, *, as_html: bool = False) -> Response:
        if as_html:
            page = render_template("refusal.html", detail=self.detail)
            return Response(page, self.status_code, self.headers, media_type="text/html")
        body = json.dumps({"detail": self.detail, "field": self.field, "row": self.row})
        return Response(body, self.status_code, self.headers, media_type="application/json")


def build_busy_error() -> HTTPError:
    return HTTPError(503, "The server is busy. Try again shortly.", headers={"Retry-After": "1"})


def convert_to_http_error(error: Exception, row_index: int | None = None) -> HTTPError:
    """Return the part of `error` that a client may see, and log the rest."""
    if isinstance(error, HTTPError):
        return error
    if not isinstance(error, XaiCausalError):
        logger.error("A request failed.", exc_info=error)
        return HTTPError(500, "The server failed. Its log has the cause.")
    if isinstance(error, ModelError):
        logger.warning("%s", error)
    failure = Failure.from_error(error)
    return HTTPError(422, failure.message, field=failure.column, row=row_index)


def convert_validation_error(error: RequestValidationError) -> HTTPError:
    """Return one of pydantic's errors with its location, but without the invalid value."""
    # For a union type, the error with the deepest location comes from the closest match.
    deepest_error = max(error.errors(), key=lambda details: len(details["loc"]))
    _, *location = deepest_error["loc"]
    if deepest_error["type"] == "json_invalid" or not location:
        return HTTPError(
            422, "The body must be a JSON object, with Content-Type: application/json."
        )
    is_inside_row = location[0] in ("rows", "ids") and len(location) > 1
    row_index = location[1] if is_inside_row else None
    field = next((part for part in reversed(location) if isinstance(part, str)), None)
    dotted_location = ".".join(map(str, location))
    message = deepest_error["msg"].removeprefix("Value error, ")
    has_too_many_rows = deepest_error["type"] == "too_long" and field == "rows"
    status_code = 413 if has_too_many_rows else 422
    return HTTPError(status_code, f"{dotted_location}: {message}.", field=field, row=row_index)
