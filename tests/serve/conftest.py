import threading
import time
from contextlib import contextmanager

import httpx2
import numpy as np
import pandas as pd
import pytest
import uvicorn

from xai_causal import Explainer
from xai_causal.cli.commands.serve import bind_socket
from xai_causal.serve import create_app


@pytest.fixture(scope="session")
def loans():
    """Return a column of every kind. Values that must not be disclosed contain "secret"."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "loan": [f"secret-{index}" for index in range(80)],
            "income": rng.normal(50, 10, 80).round(4),
            "open debts": rng.integers(0, 9, 80),
            "home": rng.choice(["own", "rent", '<b>"boat"</b>'], 80),
            "insured": rng.random(80) < 0.5,
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 80), "D"),
            "note": [f"a secret remark {'!' * index}" for index in range(80)],
        }
    )


@pytest.fixture(scope="session")
def explainer(loans):
    def predict_probability(rows):
        if (rows.income == 666).any():
            raise ValueError(f"cannot score {rows.note.tolist()[::-1]}")
        margin = (rows.income.fillna(50) - 38 - 3 * rows["open debts"]) / 5 + (rows.home == "own")
        return 0.5 + 0.5 * np.tanh(margin - rows.note.str.len().fillna(0) / 100)

    options = {"id": "loan", "task": "classification", "pairs": 20, "discovery": {"bootstrap": 0}}
    return Explainer(predict_probability, **options).fit(loans)


@pytest.fixture
def row():
    return {
        "income": 41.5,
        "open debts": 3,
        "home": "rent",
        "insured": True,
        "opened": "2021-03-04",
        "note": "new",
    }


@pytest.fixture(scope="session")
def start_server():
    """Return a context manager that serves an app on loopback and yields an HTTP client."""

    @contextmanager
    def run_server(app):
        with bind_socket("127.0.0.1", 0) as listener:
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return run_server


@pytest.fixture(scope="session")
def client(explainer, start_server):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XAI_CAUSAL_TOKEN", raising=False)
        app = create_app(explainer, max_rows=10, max_body=300_000)
    with start_server(app) as client:
        yield client


@pytest.fixture(autouse=True)
def clear_token(monkeypatch):
    monkeypatch.delenv("XAI_CAUSAL_TOKEN", raising=False)
