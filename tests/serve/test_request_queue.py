"""A large request interleaves with small ones, and stops when its client disconnects."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from xai_causal.serve import create_app, request_queue


@pytest.fixture
def instrumented_app(explainer, monkeypatch):
    """Return an app, the row count of each `explain_many` call, and an event that unblocks it."""
    chunk_sizes = []
    release_event = threading.Event()
    explain_many = explainer.explain_many
    app = create_app(explainer, max_wait=1)

    def record_chunk_size(rows, **options):
        chunk_sizes.append(len(rows))
        release_event.wait(30)
        return explain_many(rows, **options)

    monkeypatch.setattr(explainer, "explain_many", record_chunk_size)
    monkeypatch.setattr(request_queue, "TIME_SLICE_SECONDS", 0)
    return app, chunk_sizes, release_event


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert condition()


def test_a_small_request_is_answered_during_a_large_one(instrumented_app, start_server, row):
    app, chunk_sizes, release_event = instrumented_app
    release_event.set()
    with start_server(app) as client, ThreadPoolExecutor() as pool:
        large_request = pool.submit(client.post, "/explain-many", json={"rows": [row] * 60})
        wait_until(lambda: chunk_sizes)
        assert client.post("/explain", json={"row": row}).status_code == 200
        assert len(chunk_sizes) < 60
        assert len(large_request.result().json()) == 60


def test_disconnect_cancels_remaining_chunks_and_health_reports_a_stall(
    instrumented_app, start_server, row
):
    app, chunk_sizes, release_event = instrumented_app
    body = json.dumps({"rows": [row] * 60})
    request_head = (
        "POST /explain-many HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    )
    with start_server(app) as client:
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            connection.sendall(f"{request_head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            wait_until(lambda: chunk_sizes)
        wait_until(lambda: client.get("/health").status_code == 503)
        assert client.get("/health").json()["status"] == "stalled"
        release_event.set()
        assert client.post("/explain", json={"row": row}).status_code == 200
        assert client.get("/health").json()["status"] == "ok"
    assert chunk_sizes == [1, 1]


def test_chunks_grow_for_a_model_with_high_call_overhead(client, row, monkeypatch):
    chunk_sizes = []

    def simulate_slow_call(task):
        results = task()
        chunk_sizes.append(len(results))
        return results, 0.25 + 0.001 * len(results)

    monkeypatch.setattr(request_queue, "_time_call", simulate_slow_call)
    assert client.post("/explain-many", json={"rows": [row] * 10}).is_success
    assert chunk_sizes == [1, 3, 6]
