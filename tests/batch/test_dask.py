import os
import signal
import socket
import sys
from importlib import import_module

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from xai_causal import Explainer, XaiCausalError
from xai_causal.batch import Summary, cluster, explain_dask, explain_file
from xai_causal.batch.processes import iter_ordered_results

# The first worker that scores a row with income 777 kills itself, which simulates a lost machine.
MODEL_SOURCE = """
import os, pathlib

def score(rows):
    crash_flag_path = pathlib.Path({crash_flag_path!r})
    if (rows.income == 777).any() and crash_flag_path.exists():
        crash_flag_path.unlink()
        os.kill(os.getpid(), {signal_number})
    return rows.income - 3 * rows.debts
"""


@pytest.fixture(scope="module")
def client():
    """Yield a client of a one-worker cluster, so only a replacement can finish after a crash."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def crashing_model(loans, tmp_path, monkeypatch, client):
    """Yield an explainer whose model workers cannot import, its rows and their explanations."""
    crash_flag_path = tmp_path / "crash_flag"
    (tmp_path / "crashing_model.py").write_text(
        MODEL_SOURCE.format(crash_flag_path=str(crash_flag_path), signal_number=int(signal.SIGKILL))
    )
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        model = import_module("crashing_model").score
    rows = loans[["loan", "income", "debts"]].copy()
    explainer = Explainer(model, id="loan", pairs=20, discovery={"bootstrap": 0}).fit(rows)
    rows.loc[40, "income"] = 777
    expected = explainer.explain_many(rows)
    crash_flag_path.touch()
    original_pids = client.run(os.getpid)
    yield explainer, rows, expected
    del sys.modules["crashing_model"]
    assert not crash_flag_path.exists()
    assert not set(original_pids.values()) & set(client.run(os.getpid).values())


def assert_frame_matches(actual, explanations):
    expected = explanations.to_frame().assign(
        text=[explanation.to_text() for explanation in explanations],
        error=None,
        options="{}",
        **explanations[0].provenance._asdict(),
    )
    pd.testing.assert_frame_equal(actual, expected.astype(actual.dtypes))


def test_file_results_are_unchanged_after_a_worker_is_lost(
    client, crashing_model, source, small_chunks, read_lines, convert_to_lines
):
    explainer, rows, expected = crashing_model
    rows.to_csv(source, index=False)
    output = source.with_name("out.jsonl")
    summary = explain_file(explainer, source, output, scheduler=client.scheduler.address)
    assert summary == Summary(60, 0)
    assert read_lines(output) == convert_to_lines(expected)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "xai-causal" not in str(plugins)


def test_dataframe_results_are_unchanged_after_a_worker_is_lost(client, crashing_model):
    explainer, rows, expected = crashing_model
    actual = explain_dask(explainer, dd.from_pandas(rows, npartitions=5))
    assert_frame_matches(actual.compute(scheduler=client), expected)


def test_a_worker_loads_the_explainer_once(client, explainer, loans, source, small_chunks):
    def count_job_loads():
        from xai_causal.batch.job import _deserialize_job

        return _deserialize_job.cache_info().misses

    (initial_load_count,) = client.run(count_job_loads).values()
    explain_file(explainer, source, source.with_name("out.csv"), scheduler=client)
    assert list(client.run(count_job_loads).values()) == [initial_load_count + 1]


def test_dataframe_without_a_cluster_handles_failed_rows_and_empty_partitions(
    explainer, loans, expected
):
    rows = loans.assign(income=loans.income.mask(loans.index == 20, 666))
    frame = dd.from_pandas(rows, npartitions=4)
    lazy_result = explain_dask(explainer, frame[frame.loan > 115])
    actual = lazy_result.compute(scheduler="threads")
    assert actual.dtypes.equals(lazy_result.dtypes)
    assert actual.error.dropna().to_dict() == {20: "The model failed on this row."}
    assert_frame_matches(actual.loc[21:], expected[21:])


def test_absent_column_raises_before_computing(explainer, loans):
    with pytest.raises(XaiCausalError, match="lacks 'debts'"):
        explain_dask(explainer, dd.from_pandas(loans.drop(columns="debts"), npartitions=2))


def test_unreachable_scheduler_raises(explainer, source, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with (
        socket.socket() as unused_socket,
        pytest.raises(XaiCausalError, match="Cannot reach the Dask"),
    ):
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        explain_file(explainer, source, source.with_name("out.csv"), scheduler=address)
    assert list(source.parent.iterdir()) == [source]


def test_a_batch_fails_after_the_last_worker_is_lost(explainer, source, monkeypatch):
    monkeypatch.setattr(cluster, "RESULT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0.2)
    options = {"n_workers": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**options) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):

        def run_without_workers(submit_chunk, chunks, _get_max_pending, get_result):
            """The only task is pending, and no later submission checks for a worker."""
            local_cluster.scale(0)
            local_cluster.sync(local_cluster._correct_state)
            return iter_ordered_results(submit_chunk, chunks, lambda: 9, get_result)

        monkeypatch.setattr(cluster, "iter_ordered_results", run_without_workers)
        with pytest.raises(XaiCausalError, match=r"Dask cluster failed.*0/1 workers"):
            explain_file(explainer, source, source.with_name("out.csv"), scheduler=client)
    assert list(source.parent.iterdir()) == [source]
