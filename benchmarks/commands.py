"""Run the command-line interface and its server in single-threaded subprocesses."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import joblib
import psutil

from xai_causal import Explainer

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "XAI_CAUSAL_TOKEN": ""}
MODEL_FILE_NAME = "model.joblib"

type ConnectionFactory = Callable[[], HTTPConnection]
type RunningServer = tuple[psutil.Popen, ConnectionFactory]


def save_explainer(explainer: Explainer, directory: Path) -> list[str | Path]:
    """Save `explainer` and its model, and return the command-line options that load them."""
    explainer_path = directory / "saved.xai"
    model_path = directory / MODEL_FILE_NAME
    explainer.save(explainer_path)
    joblib.dump(explainer.model_, model_path)
    return ["--explainer", explainer_path, "--model", model_path]


def start_command(*arguments: object) -> psutil.Popen:
    return start_module("xai_causal", *arguments)


def start_module(module_name: str, *arguments: object) -> psutil.Popen:
    return psutil.Popen(
        [sys.executable, "-m", module_name, *map(str, arguments)],
        env=psutil.Process().environ() | ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_command(*arguments: object) -> None:
    with start_command(*arguments) as process:
        _, error_output = process.communicate()
    assert process.returncode == 0, error_output


def run_server(options: Sequence[object]) -> AbstractContextManager[RunningServer]:
    """Start `xai-causal serve` on a free port."""
    return wait_for_server(start_command("serve", *options, "--port", 0))


@contextmanager
def wait_for_server(server: psutil.Popen) -> Iterator[RunningServer]:
    """Yield `server` and a connection factory once it has printed its URL, and stop it on exit."""
    with server:
        try:
            startup_message = server.stderr.readline()
            port = int(startup_message.rpartition(":")[2].strip("/\n"))
            yield server, partial(HTTPConnection, "127.0.0.1", port, timeout=120)
        finally:
            server.terminate()


def post_json(connection: HTTPConnection, route: str, body: Mapping[str, object]) -> bytes | None:
    """Return the response body, or None if the server responds with status 503."""
    connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    assert response.status in (200, 503), content
    return content if response.status == 200 else None
