"""Measure the throughput of the HTTP API, as a ratio to a bare FastAPI endpoint (`http_peer`).

Each server is one process on loopback, with a LightGBM classifier. 32 clients each send a fixed
number of one-row requests over a persistent connection. The servers take turns for several rounds,
so that background load affects them equally. The ratio of CPU time is the more stable figure.
Every response of ours is compared with `explain_many` in this process.
"""

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil

from benchmarks.cases import fit_lightgbm, load_dataset
from benchmarks.commands import (
    ConnectionFactory,
    post_json,
    run_server,
    save_explainer,
    start_module,
    wait_for_server,
)
from benchmarks.measurement import format_table, measure_wall_time
from xai_causal import Explainer

DATASET_NAMES = ("German credit", "Telco")
PEER_MODES = ("interventional", "path-dependent")
CLIENT_COUNT = 32
REQUESTS_PER_CLIENT = 6
ROUND_COUNT = 3
LATENCY_REQUEST_COUNT = 15
HEADER = [
    "Table",
    "Server",
    "Requests per second",
    "CPU per request, ms",
    "Lone request, ms",
    "Our throughput, times",
    "The same by CPU time",
]

type Row = dict[str, float]


@dataclass
class ServerMeasurement:
    process: psutil.Popen
    connect: ConnectionFactory
    wall_seconds: float = 0
    cpu_seconds: float = 0
    responses: list[bytes | None] = field(default_factory=list)


def run_benchmark(data_directory: Path) -> str:
    table_rows = []
    for name in DATASET_NAMES:
        X, y = load_dataset(name, data_directory)
        table_rows += [[name, *row] for row in _compare_servers(_encode_as_numbers(X), y)]
    return format_table(HEADER, table_rows)


def _encode_as_numbers(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with category codes, since an interventional `TreeExplainer` needs numbers."""
    codes = {
        name: X[name].astype("category").cat.codes for name in X.select_dtypes(exclude="number")
    }
    return X.assign(**codes).fillna(0).astype(float)


def _compare_servers(X: pd.DataFrame, y: pd.Series) -> list[list[object]]:
    model = fit_lightgbm(X, y)
    explainer = Explainer(model).fit(X, y)
    rows = X.head(CLIENT_COUNT * REQUESTS_PER_CLIENT).to_dict("records")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        peer_path = directory / "peer.joblib"
        joblib.dump((model, X.sample(100, random_state=0)), peer_path)
        measurement = ServerMeasurement(
            *stack.enter_context(run_server(save_explainer(explainer, directory)))
        )
        servers = {"xai-causal": measurement}
        for mode in PEER_MODES:
            peer = wait_for_server(start_module("benchmarks.http_peer", peer_path, mode))
            servers[f"TreeExplainer, {mode}"] = ServerMeasurement(*stack.enter_context(peer))

        latencies = {name: _measure_latency(server, rows) for name, server in servers.items()}
        for _ in range(ROUND_COUNT):
            for server in servers.values():
                _run_load_round(server, rows)

    _check_responses(measurement.responses, explainer, rows)
    return [
        [
            name,
            len(server.responses) / server.wall_seconds,
            1000 * server.cpu_seconds / len(server.responses),
            1000 * latencies[name],
            server.wall_seconds / measurement.wall_seconds,
            server.cpu_seconds / measurement.cpu_seconds,
        ]
        for name, server in servers.items()
    ]


def _measure_latency(server: ServerMeasurement, rows: Sequence[Row]) -> float:
    """Return the median seconds of a request to an otherwise idle server."""
    with closing(server.connect()) as connection:
        timings = [
            measure_wall_time(partial(post_json, connection, "/explain", {"row": row}))[1]
            for row in rows[:LATENCY_REQUEST_COUNT]
        ]
    return float(np.median(timings))


def _run_load_round(server: ServerMeasurement, rows: Sequence[Row]) -> None:
    """Send each of `rows` once, and add the time and the responses, in order, to `server`."""

    def run_client(client_rows: Sequence[Row]) -> list[bytes | None]:
        with closing(server.connect()) as connection:
            return [post_json(connection, "/explain", {"row": row}) for row in client_rows]

    initial_cpu_seconds = _get_cpu_seconds(server.process)
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        rows_by_client = batched(rows, REQUESTS_PER_CLIENT, strict=True)
        responses, seconds = measure_wall_time(lambda: list(pool.map(run_client, rows_by_client)))
    server.cpu_seconds += _get_cpu_seconds(server.process) - initial_cpu_seconds
    server.wall_seconds += seconds
    server.responses += chain.from_iterable(responses)


def _get_cpu_seconds(process: psutil.Popen) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _check_responses(
    responses: Sequence[bytes | None], explainer: Explainer, rows: Sequence[Row]
) -> None:
    expected_texts = [json.dumps(result.to_dict()) for result in explainer.explain_many(rows)]
    for response, expected_text in zip(responses, expected_texts * ROUND_COUNT, strict=True):
        assert response is not None, "The server responded with status 503."
        assert _parse_rounded_json(response) == _parse_rounded_json(expected_text)


def _parse_rounded_json(text: str | bytes) -> object:
    return json.loads(text, parse_float=lambda number: round(float(number), 5))
