"""`xai-causal serve`: run the HTTP API on uvicorn."""

import logging
import os
import socket
import sys
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from xai_causal.cli.inputs import get_challenger_args, get_saved_explainer_path, load_explainer
from xai_causal.cli.rows import read_rows, set_id_index
from xai_causal.errors import XaiCausalError
from xai_causal.serve import access_log, create_app
from xai_causal.serve.access import TOKEN_ENVIRONMENT_VARIABLE, is_loopback, resolve_token

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_CONNECTIONS = 1_000
SERVER_OPTIONS: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,  # uvicorn's own access log holds each URL with its query
    "server_header": False,
    "limit_concurrency": MAX_CONNECTIONS,
    "timeout_worker_healthcheck": 60,  # an import or a model call can hold the GIL for seconds
}


def run_command(args: Namespace) -> None:
    import uvicorn

    if resolve_token() is None and not is_loopback(args.host):
        raise XaiCausalError(
            f"--host must be a loopback address unless {TOKEN_ENVIRONMENT_VARIABLE} is set, "
            f"got {args.host!r}."
        )
    if args.workers > 1 and not get_saved_explainer_path(args):
        raise XaiCausalError(
            f"--workers {args.workers} needs a saved explainer, got the data file {args.data!r}. "
            "Save one with `xai-causal fit`."
        )
    # The socket is bound first, so that a port in use is reported before a slow fit.
    with bind_socket(args.host, args.port) as listener:
        if args.workers > 1:
            _load_app(args)  # reports invalid input once, before any worker starts
            _run_workers(args, listener)
        else:
            config = uvicorn.Config(_load_app(args), workers=1, **SERVER_OPTIONS)
            _start_listening(listener, args.host, config.backlog)
            uvicorn.Server(config).run([listener])


def _run_workers(args: Namespace, listener: socket.socket) -> None:
    """Serve from spawned processes. A fork would deadlock a model that has used OpenMP."""
    from uvicorn.config import STARTUP_FAILURE, Config
    from uvicorn.supervisors import Multiprocess

    app_factory = partial(_load_worker_app, args)
    config = Config(app_factory, factory=True, workers=args.workers, **SERVER_OPTIONS)
    supervisor = Multiprocess(config, [listener])
    _start_listening(listener, args.host, config.backlog)
    supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise XaiCausalError("A worker process failed to start.")


def _load_worker_app(args: Namespace) -> FastAPI:
    from uvicorn.config import STARTUP_FAILURE

    try:
        return _load_app(args)
    except Exception as error:
        print(f"xai-causal: {error}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)  # after any other status, uvicorn would restart the worker


def _load_app(args: Namespace) -> FastAPI:
    explainer = load_explainer(args)
    rows = None
    if args.rows:
        rows = set_id_index(args, explainer, read_rows(args, explainer, args.rows))
    challenger = None
    if args.challenger or args.challenger_explainer:
        challenger = load_explainer(get_challenger_args(args))
    app = create_app(explainer, challenger=challenger, rows=rows)
    if args.access_log:
        _enable_access_log()
    return app


def _enable_access_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    access_log.logger.addHandler(handler)
    access_log.logger.setLevel(logging.INFO)
    access_log.logger.propagate = False


def _start_listening(listener: socket.socket, host: str, backlog: int) -> None:
    listener.listen(backlog)
    url_host = f"[{host}]" if ":" in host else host
    port = listener.getsockname()[1]
    print(f"Serving on http://{url_host}:{port}/", file=sys.stderr, flush=True)


def bind_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio disables Nagle's algorithm (40 ms per response) only if the protocol is explicit.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # on Windows, SO_REUSEADDR lets another process bind the same port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, OverflowError, TypeError) as error:
        listener.close()
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise XaiCausalError(f"Cannot serve on {host}, port {port}: {cause}.") from None
    return listener
