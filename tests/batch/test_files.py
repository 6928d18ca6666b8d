import csv
import json
import threading

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from xai_causal import Explainer, XaiCausalError
from xai_causal.batch import Summary, explain_file, formats, processes
from xai_causal.batch.row_errors import bisect_failures


def test_json_lines_equal_the_explanations_in_process(
    explainer, source, expected, small_chunks, read_lines, convert_to_lines
):
    output = source.with_name("out.jsonl")
    assert explain_file(explainer, source, output) == Summary(rows=60, failed=0)
    assert read_lines(output) == convert_to_lines(expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_equal_to_frame(explainer, source, expected, small_chunks, monkeypatch, suffix):
    monkeypatch.setattr(formats, "ROW_GROUP_BYTES", 15_000)
    output = source.with_name(f"out.{suffix}")
    explain_file(explainer, source, output)
    actual = getattr(pd, f"read_{suffix}")(output)
    expected_output = expected.to_frame().assign(
        text=[explanation.to_text() for explanation in expected],
        error=None,
        options="{}",
        **expected[0].provenance._asdict(),
    )
    pd.testing.assert_frame_equal(
        actual.fillna(np.nan).astype(object).where(actual.notna()),
        expected_output.astype(object).where(expected_output.notna()),
    )


def test_a_large_job_moves_to_processes_with_the_same_results(
    explainer, source, expected, small_chunks, monkeypatch, read_lines, convert_to_lines
):
    monkeypatch.setattr(processes, "MIN_SECONDS_PER_PROCESS", 1e-9)
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 2)
    process_counts = []
    run_in_processes = processes._run_in_processes

    def record_process_count(serialized_job, chunks, process_count):
        process_counts.append(process_count)
        return run_in_processes(serialized_job, chunks, process_count)

    monkeypatch.setattr(processes, "_run_in_processes", record_process_count)
    output = source.with_name("out.jsonl")
    explain_file(explainer, source, output)
    assert process_counts == [2]
    assert read_lines(output) == convert_to_lines(expected)


def test_failed_rows_are_reported_and_other_rows_are_unchanged(
    explainer, loans, source, expected, read_lines, convert_to_lines
):
    table = loans.astype({"income": object})
    table.loc[[0, 31], "income"] = "lots"
    table.loc[59, "income"] = 666
    table.to_csv(source, index=False)
    failures = []
    output = source.with_name("out.jsonl")

    assert explain_file(explainer, source, output, on_failure=failures.append) == Summary(60, 3)
    expected_output = convert_to_lines(expected)
    for index in (0, 31):
        message = "Column 'income' needs a number, not 'lots'."
        expected_output[index] = {"id": 101 + index, "error": message, "field": "income"}
    expected_output[59] = {"id": 160, "error": "The model failed on this row.", "field": None}
    assert read_lines(output) == expected_output
    assert [failure.id for failure in failures] == [101, 132, 160]
    assert "cannot score" in failures[2].cause


@pytest.mark.parametrize("seed", range(5))
def test_bisection_finds_the_failing_indices_in_logarithmic_calls(seed):
    failing_indices = set(np.random.default_rng(seed).choice(256, seed, replace=False))
    calls = []

    def process_rows(indices):
        calls.append(indices)
        if failing_indices & set(indices):
            raise ValueError

    actual = list(bisect_failures(process_rows, np.arange(256)))
    assert {subset.item() for subset, outcome in actual if outcome} == failing_indices
    assert np.hstack([subset for subset, _ in actual]).tolist() == list(range(256))
    assert len(calls) <= 1 + 2 * 8 * len(failing_indices)


def test_the_schema_is_the_same_when_every_row_fails(explainer, loans, source):
    valid_output = source.with_name("valid.parquet")
    explain_file(explainer, source, valid_output)
    loans.head(3).assign(debts="many").to_csv(source, index=False)
    failed_output = source.with_name("failed.parquet")
    assert explain_file(explainer, source, failed_output).failed == 3
    assert pq.read_schema(failed_output) == pq.read_schema(valid_output)


@pytest.mark.parametrize(
    ("id_texts", "ids"),
    [
        (["7", "", "-12"], [7, None, -12]),
        (["7", "8", "007"], ["7", "8", "007"]),
        (["7", "8", "12345678901234567890"], ["7", "8", "12345678901234567890"]),
        (["1.10", "1.1", "é"], ["1.10", "1.1", "é"]),
    ],
)
def test_ids_have_one_type_and_keep_their_spelling(explainer, loans, source, id_texts, ids):
    loans.head(3).assign(loan=id_texts).to_csv(source, index=False)
    output = source.with_name("out.parquet")
    explain_file(explainer, source, output)
    assert pq.read_table(output)["id"].to_pylist() == ids


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(explainer, loans, source):
    ids = ["=1+1", "+x", "-x", "@x", "＝x", "a=b"]
    loans.head(6).assign(loan=ids).to_csv(source, index=False)
    output = source.with_name("out.csv")
    explain_file(explainer, source, output)
    with output.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["'=1+1", "'+x", "'-x", "'@x", "'＝x", "a=b"]
    assert min(float(row["direct_income"]) for row in rows) < 0


def test_recourse_gets_a_column(explainer, loans, source):
    loans.head(3).to_csv(source, index=False)
    output = source.with_name("out.parquet")
    explain_file(explainer, source, output, recourse={"fixed": ["income"]})
    expected_output = [
        explainer.recourse(loans.iloc[index], fixed=["income"]) for index in range(3)
    ]
    actual = [json.loads(cell) for cell in pd.read_parquet(output).recourse]
    assert any(actual)
    assert [[change["edits"] for change in changes] for changes in actual] == [
        [change.to_dict()["edits"] for change in changes] for changes in expected_output
    ]


@pytest.mark.parametrize(
    ("get_target", "arrow_type"),
    [
        (lambda table: table.income * 2, "double"),
        (lambda table: table.debts.map(lambda count: "abc"[count % 3]), "string"),
        (lambda table: table.debts > 4, "bool"),
    ],
)
def test_predictions_keep_their_type(loans, source, get_target, arrow_type):
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    X = loans[["income", "debts"]]
    model = (DecisionTreeRegressor if arrow_type == "double" else DecisionTreeClassifier)()
    explainer = Explainer(
        model.fit(X, get_target(loans)), pairs=20, discovery={"bootstrap": 0}
    ).fit(X)
    output = source.with_name("out.parquet")
    explain_file(explainer, source, output)
    table = pq.read_table(output)
    assert table["prediction"].type == arrow_type
    assert table["prediction"].to_pylist() == model.predict(X).tolist()
    assert table["id"].to_pylist() == list(range(1, 61))


@pytest.mark.parametrize(
    ("edit_text", "options", "message"),
    [
        (lambda text: text.replace("debts", "owed"), {}, "lacks 'debts'"),
        (lambda text: text + "1,2,3,4,5,6,7,8\n", {}, "62"),
        (str, {"id": "number"}, "Unknown id column"),
        (str, {"versus": 1}, "more than two classes"),
        (str, {"recourse": {"fixed": ["incom"]}}, "Did you mean 'income'"),
        (str, {"jobs": 0}, "at least 1"),
    ],
)
def test_fatal_error_preserves_the_previous_output(explainer, source, edit_text, options, message):
    source.write_text(edit_text(source.read_text()))
    output = source.with_name("out.csv")
    output.write_text("old")
    with pytest.raises(XaiCausalError, match=message):
        explain_file(explainer, source, output, **options)
    assert output.read_text() == "old"
    assert len(list(source.parent.iterdir())) == 2


def test_the_output_never_replaces_the_data(explainer, source):
    with pytest.raises(XaiCausalError, match="would replace"):
        explain_file(explainer, source, source)


def test_unpicklable_model_runs_in_this_process(loans, source, small_chunks, monkeypatch):
    monkeypatch.setattr(processes, "MIN_SECONDS_PER_PROCESS", 1e-9)
    lock = threading.Lock()
    X = loans[["income", "debts"]]
    explainer = Explainer(lambda rows: rows.income + lock.locked(), pairs=20).fit(X)
    output = source.with_name("out.jsonl")
    assert explain_file(explainer, source, output) == Summary(60, 0)
    with pytest.raises(XaiCausalError, match="cannot be sent"):
        explain_file(explainer, source, output, jobs=2)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_only_the_owner_can_read_the_output(explainer, source, suffix):
    output = source.with_name(f"out{suffix}")
    explain_file(explainer, source, output, jobs=1)
    assert output.stat().st_mode & 0o777 == 0o600
