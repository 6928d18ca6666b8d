"""Waiting requests share one batch, and each gets the response that it would get alone."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.ensemble import RandomForestClassifier

from xai_causal import Explainer
from xai_causal.serve import create_app, request_queue
from xai_causal.serve.explain_requests import explain_batch
from xai_causal.serve.request_queue import RequestQueue


def parse_rounded_json(text):
    """Round floats, since the order of a sum's terms may depend on the size of the batch."""
    return json.loads(text, parse_float=lambda number: round(float(number), 8))


def describe_outcome(outcome):
    if isinstance(outcome, Exception):
        return type(outcome), getattr(outcome, "column", None)
    return parse_rounded_json(json.dumps(outcome.to_dict())), outcome.to_text()


def explain_alone(explainer, options):
    try:
        return explainer.explain(**options)
    except Exception as error:
        return error


@pytest.fixture
def mixed_requests(row):
    """Return valid and invalid requests, whose keys and types a shared table could confuse."""
    return [
        {"row": row},
        {"row": row | {"income": 666}},  # the model raises
        {"row": row | {"income": None, "home": None}},
        {"row": row | {"income": "lots"}},
        {"row": row | {"home": "tent", "open debts": 2.5}},
        {"row": {name: value for name, value in row.items() if name != "income"}},
        {"row": row | {"loan": 7, "income": 70}},
        {"row": row | {"loan": None, "insured": "no"}},
        {"row": row | {"loan": 8}, "id": 1},
        {"row": row | {"loan": 9}, "id": 2.5},
        {"row": row, "versus": 1},  # needs a multiclass model
        {"row": row | {"income": "55", "opened": "2020-05-06T07:08"}},
    ]


def test_batch_outcomes_equal_those_of_single_calls(explainer, mixed_requests):
    expected = [describe_outcome(explain_alone(explainer, options)) for options in mixed_requests]
    for order in (slice(None), slice(None, None, -1), slice(None, None, 2)):
        outcomes = explain_batch(explainer, mixed_requests[order])
        assert list(map(describe_outcome, outcomes)) == expected[order]


def test_concurrent_responses_equal_sequential_ones(client, mixed_requests):
    def send_request(body):
        response = client.post("/explain", json=body)
        return response.status_code, parse_rounded_json(response.text)

    expected = list(map(send_request, mixed_requests))
    assert [status for status, _ in expected].count(422) == 4
    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(send_request, mixed_requests * 2)) == expected * 2


def test_concurrent_multiclass_responses_equal_the_python_api(loans, start_server):
    X = loans[["income", "open debts"]]
    model = RandomForestClassifier(5, random_state=0).fit(X, loans.home)
    explainer = Explainer(model, discovery={"bootstrap": 0}).fit(X, loans.home)
    bodies = [
        {"row": row, "versus": ("own", "rent", None)[index % 3]}
        for index, row in enumerate(X.head(32).to_dict("records"))
    ]
    with start_server(create_app(explainer)) as client, ThreadPoolExecutor(32) as pool:
        texts = list(pool.map(lambda body: client.post("/explain", json=body).text, bodies))
    assert list(map(parse_rounded_json, texts)) == [
        describe_outcome(explainer.explain(**body))[0] for body in bodies
    ]


@pytest.mark.parametrize(
    ("max_batch_seconds", "expected_sizes"), [(1e6, [1, 5]), (0, [1, 1, 1, 1, 1, 1])]
)
def test_waiting_requests_share_a_batch_within_the_time_limit(
    explainer, start_server, row, monkeypatch, max_batch_seconds, expected_sizes
):
    app = create_app(explainer)
    batch_sizes = []
    started_event = threading.Event()
    queued_semaphore = threading.Semaphore(0)
    explain_many = explainer.explain_many
    run_in_batch = RequestQueue.run_in_batch

    async def count_request(*arguments):
        asyncio.get_running_loop().call_soon(queued_semaphore.release)
        return await run_in_batch(*arguments)

    def block_first_batch(rows, **options):
        batch_sizes.append(len(rows))
        if not started_event.is_set():
            started_event.set()
            assert all(queued_semaphore.acquire(timeout=30) for _ in range(6))
        return explain_many(rows, **options)

    monkeypatch.setattr(explainer, "explain_many", block_first_batch)
    monkeypatch.setattr(RequestQueue, "run_in_batch", count_request)
    monkeypatch.setattr(request_queue, "MAX_BATCH_SECONDS", max_batch_seconds)
    with start_server(app) as client, ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(client.post, "/explain", json={"row": row})]
        assert started_event.wait(30)  # the lone request starts without any other
        futures += [pool.submit(client.post, "/explain", json={"row": row}) for _ in range(5)]
        assert [future.result().status_code for future in futures] == [200] * 6
    assert batch_sizes == expected_sizes
