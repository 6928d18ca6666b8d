import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from xai_causal.cli import main

MODEL_SOURCE = """
import os, pathlib, time

def score(rows):
    if "STALL" in os.environ and (rows.income == 777).any():
        pathlib.Path(os.environ["STALL"]).write_text(str(os.getpid()))
        time.sleep(120)
    return rows.income - 3 * rows.debts
"""
FIT_OPTIONS = ["--model", "loan_model:score", "--bootstrap", "0"]
SAVED_OPTIONS = ["--explainer", "loans.xai", "--model", "loan_model:score"]


@pytest.fixture(autouse=True)
def working_directory(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "loan_model.py").write_text(MODEL_SOURCE)
    loans[["loan", "income", "debts"]].head(24).to_csv("loans.csv", index=False)
    assert main(["fit", "loans.csv", *FIT_OPTIONS, "--id", "loan", "-o", "loans.xai"]) == 0


def test_fitting_a_saved_explainer_and_one_row_agree(capsys, parse_rounded_json):
    def run_explain(*options):
        capsys.readouterr()
        assert main(["explain", "loans.csv", *options]) == 0
        return capsys.readouterr().out

    saved_records = [parse_rounded_json(line) for line in run_explain(*SAVED_OPTIONS).splitlines()]
    assert [line["id"] for line in saved_records] == list(range(101, 125))
    assert saved_records == [
        parse_rounded_json(line) for line in run_explain(*FIT_OPTIONS, "--id", "loan").splitlines()
    ]
    single_row_options = [*SAVED_OPTIONS, "--row", "105"]
    assert saved_records[4] == parse_rounded_json(
        run_explain(*single_row_options, "--format", "json")
    ) | {"text": run_explain(*single_row_options)}


def test_failed_rows_are_reported_on_stderr_and_in_the_exit_status(tmp_path, capsys):
    (tmp_path / "new.csv").write_text("loan,income,debts\n1,40,2\n2,lots,2\n")
    with pytest.raises(SystemExit, match="3"):
        main(
            [
                "explain",
                "new.csv",
                *SAVED_OPTIONS,
                "--reach",
                "50",
                "--fixed",
                "debts",
                "-o",
                "o.jsonl",
            ]
        )
    assert "loan 2: Column 'income' needs a number" in capsys.readouterr().err
    valid_record, failed_record = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert {edit["column"] for edit in valid_record["recourse"][0]["edits"]} == {"income"}
    assert (failed_record["id"], failed_record["field"]) == (2, "income")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--what-if", "debts=1"], "--what-if is for one row"),
        (["--no-propagate"], "--no-propagate is for one row"),
        (["--extensions", "grounded"], "--extensions is for one row"),
        (["--format", "html"], "--format is for one row"),
        (["-o", "out.json"], "must end in .jsonl, .parquet or .csv"),
        (["-o", "loans.csv"], "would replace"),
        (["--jobs", "2", "--scheduler", "unused"], "not both"),
    ],
)
def test_incompatible_options_are_rejected(capsys, options, message):
    assert main(["explain", "loans.csv", *SAVED_OPTIONS, *options]) == 1
    assert message in capsys.readouterr().err


def test_batch_output_to_a_terminal_is_rejected(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["explain", "loans.csv", *SAVED_OPTIONS]) == 1
    assert "Pass --row" in capsys.readouterr().err


def test_missing_dask_names_the_extra(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["explain", "loans.csv", *SAVED_OPTIONS, "--scheduler", "unused"]) == 1
    assert "xai-causal[dask]" in capsys.readouterr().err


def has_exited(process):
    """A zombie may be reaped at any moment, after which it has no status."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("recipient", "signal_number", "status"),
    [
        ("group", signal.SIGINT, 130),
        ("parent", signal.SIGTERM, 143),
        ("parent", signal.SIGKILL, -9),
        ("worker", signal.SIGKILL, 1),
    ],
)
def test_an_interrupted_run_leaves_no_output_and_no_workers(
    tmp_path, recipient, signal_number, status
):
    (tmp_path / "new.csv").write_text("loan,income,debts\n1,777,2\n")
    worker_pid_path = tmp_path / "stalled"
    command = [
        "-m",
        "xai_causal",
        "explain",
        "new.csv",
        *SAVED_OPTIONS,
        "--jobs",
        "2",
        "-o",
        "out.csv",
    ]
    with subprocess.Popen(
        [sys.executable, *command],
        env=os.environ | {"STALL": str(worker_pid_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not (worker_pid_path.exists() and worker_pid_path.read_text()):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            children = psutil.Process(process.pid).children(recursive=True)
            pids = {
                "group": -process.pid,
                "parent": process.pid,
                "worker": int(worker_pid_path.read_text()),
            }
            os.kill(pids[recipient], signal_number)
            # This also waits for the workers, which inherit the stderr pipe.
            _, stderr_output = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == status
    assert b"Traceback" not in stderr_output
    assert all(map(has_exited, psutil.wait_procs(children, timeout=1)[1]))
    assert not (tmp_path / "out.csv").exists()
    assert status == -9 or not list(tmp_path.glob(".*partial"))
