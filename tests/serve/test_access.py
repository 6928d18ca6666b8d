import logging
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from xai_causal import XaiCausalError
from xai_causal.cli import main
from xai_causal.serve import create_app, middleware


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_rejected_without_a_token(client, headers, status):
    assert client.get("/graph", headers=headers).status_code == status


def test_non_loopback_address_needs_a_token_or_an_allowed_host(explainer):
    # TestClient opens no socket: base_url only sets the server address in the ASGI scope.
    remote_client = TestClient(create_app(explainer), base_url="http://192.0.2.1")
    assert remote_client.get("/graph").status_code == 403
    assert remote_client.get("/graph", headers={"Host": "localhost"}).status_code == 403
    assert remote_client.get("/health").is_success
    allowed_host_client = TestClient(
        create_app(explainer, hosts=["api.example"]), base_url="http://192.0.2.1"
    )
    assert allowed_host_client.get("/graph", headers={"Host": "api.example"}).is_success
    assert TestClient(create_app(explainer)).get("/graph").is_success


def test_token_is_required_except_for_health(explainer, row, monkeypatch):
    monkeypatch.setenv("XAI_CAUSAL_TOKEN", "sesame")
    client = TestClient(create_app(explainer), base_url="http://api.example")
    for path in ("/", "/graph", "/openapi.json", "/graph/health"):
        assert client.get(path).status_code == 401
    for authorization in (
        b"Bearer",
        b"Bearer sesam",
        b"sesame",
        b"Basic !",
        b"Basic \xe9",
        b"Bearer \xe9",
    ):
        assert client.get("/graph", headers={"Authorization": authorization}).status_code == 401
    assert client.get("/health").is_success
    assert client.head("/health").is_success
    bearer_headers = {"Authorization": "Bearer sesame"}
    assert client.post("/explain", json={"row": row}, headers=bearer_headers).is_success
    assert client.post("/", data=row, auth=("", "sesame")).is_success
    cross_site_headers = {"Origin": "https://other.example"}
    assert (
        client.post("/", data=row, auth=("", "sesame"), headers=cross_site_headers).status_code
        == 403
    )


def test_empty_token_is_rejected(explainer):
    with pytest.raises(XaiCausalError, match="token"):
        create_app(explainer, token="")


@pytest.mark.parametrize("limit", [{"max_requests": 1}, {"max_wait": 0.2}])
def test_busy_server_returns_503_and_recovers(explainer, start_server, row, monkeypatch, limit):
    app = create_app(explainer, **limit)
    started_event = threading.Event()
    release_event = threading.Event()
    calls = []
    original_explain = explainer.explain_many

    def explain_when_released(rows, **options):
        calls.append(options)
        started_event.set()
        release_event.wait(30)
        return original_explain(rows, **options)

    monkeypatch.setattr(explainer, "explain_many", explain_when_released)
    with start_server(app) as client, ThreadPoolExecutor() as pool:
        first_future = pool.submit(client.post, "/explain", json={"row": row})
        started_event.wait(30)
        rejected_response = client.post("/explain", json={"row": row})
        health_response = client.get("/health")
        release_event.set()
        assert (rejected_response.status_code, rejected_response.headers["Retry-After"]) == (
            503,
            "1",
        )
        assert health_response.json()["status"] == ("stalled" if "max_wait" in limit else "ok")
        assert first_future.result().is_success
        assert client.post("/explain", json={"row": row}).is_success
    assert len(calls) == 2  # the rejected request never reached the explainer


def test_stalled_body_times_out(client, monkeypatch):
    monkeypatch.setattr(middleware, "BODY_TIMEOUT_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(
            b"POST /explain HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_command_rejects_a_public_address_and_a_port_in_use(client, capsys):
    assert main(["serve", "unread.csv", "--host", "0.0.0.0"]) == 1
    assert "XAI_CAUSAL_TOKEN" in capsys.readouterr().err
    assert main(["serve", "unread.csv", "--port", str(client.base_url.port)]) == 1
    assert "Cannot serve on 127.0.0.1" in capsys.readouterr().err


def test_error_names_the_missing_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    for name in ("xai_causal.serve", "xai_causal.cli.commands.serve"):
        monkeypatch.delitem(sys.modules, name)
    assert main(["serve", "unread.csv"]) == 1
    assert "xai-causal[serve]" in capsys.readouterr().err


def test_workers_need_a_saved_explainer(loans, tmp_path, capsys):
    loans.to_csv(tmp_path / "loans.csv")
    assert main(["serve", str(tmp_path / "loans.csv"), "--workers", "2"]) == 1
    assert "--workers 2 needs a saved explainer" in capsys.readouterr().err


def test_access_log_holds_no_text_from_the_client(explainer, row, caplog):
    service = FastAPI()
    service.mount("/why", create_app(explainer))
    client = TestClient(service)
    with caplog.at_level(logging.INFO, "xai_causal.serve.access"):
        client.post("/why/explain?name=secret", json={"row": row, "id": "secret"})
        client.post("/why/explain?format=secret", json={"row": row})
        client.get("/why/secret")
        client.request("SECRET", "/why/graph")
        client.get("/why/graph", headers={"Host": "secret.example"})
    assert [re.sub(r" [\d.]+ ms$", "", message) for message in caplog.messages] == [
        "POST /explain 200",
        "POST /explain 422",
        "GET - 404",
        "- /graph 405",
        "GET /graph 403",
    ]


@pytest.mark.parametrize("worker_count", [1, 2])
def test_the_command_serves_a_saved_explainer(loans, tmp_path, worker_count):
    from xai_causal import Explainer

    (tmp_path / "rule.py").write_text("score = lambda rows: rows.income - rows['open debts']")
    X = loans[["income", "open debts"]]
    explainer = Explainer(lambda rows: rows.income - rows["open debts"], pairs=20).fit(X)
    explainer.save(tmp_path / "loans.xai")
    command = ["-m", "xai_causal", "serve", "loans.xai", "--model", "rule:score", "--port", "0"]
    with subprocess.Popen(
        [sys.executable, *command, "--access-log", "--workers", str(worker_count)],
        cwd=tmp_path,
        env=os.environ | {"XAI_CAUSAL_TOKEN": "sesame"},
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            url = server.stderr.readline().split()[-1]
            row = {"income": 40, "open debts": 2}
            assert url.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                assert client.get("graph").status_code == 401
                response = client.post(
                    "explain?format=text", json={"row": row}, auth=("", "sesame")
                )
            assert response.text == explainer.explain(row).to_text()
            children = psutil.Process(server.pid).children()
            workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
            assert len(workers) == (worker_count if worker_count > 1 else 0)
        finally:
            server.terminate()
        log_lines = server.stderr.read().splitlines()
    assert not any("Traceback" in line for line in log_lines)
    assert [line.split()[1:4] for line in log_lines[:2]] == [
        ["GET", "/graph", "401"],
        ["POST", "/explain", "200"],
    ]
