import json

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from xai_causal.batch import explain_file
from xai_causal.cli import main


def predict_probabilities(rows):
    income = rows.income.fillna(50).to_numpy(float)
    margin = (income - 45 - 2 * rows.debts.to_numpy(float)) / 8 + rows.plan_a.to_numpy(float)
    scores = np.exp(np.column_stack([margin, -margin, rows.x.to_numpy(float) - 1]))
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "loan": [f"={index:03}" for index in range(90)],
            "income": np.where(np.arange(90) == 3, np.nan, rng.normal(50, 10, 90).round(3)),
            "debts": rng.integers(0, 9, 90),
            "x": rng.random(90),
            "y": rng.random(90),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 90), "D"),
            "plan": rng.choice(["a", "b", "c"], 90),
        }
    )
    return pd.get_dummies(table, columns=["plan"], dtype=int)


def fit_explainer(table, **options):
    return xc.Explainer(
        predict_probabilities,
        id="loan",
        classes=["-low", "007", "high"],
        groups={"location": ["x", "y"]},
        pairs=20,
        discovery={"bootstrap": 0},
        **options,
    ).fit(table)


@pytest.fixture(scope="module")
def explainer(table):
    return fit_explainer(table)


@pytest.fixture
def replay(explainer, table, tmp_path, monkeypatch, capsys):
    """Return a function that runs the command, and returns its exit status and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xai_causal.cli.inputs.load_model", lambda _: predict_probabilities)
    explainer.save("saved.xai")
    table.head(12).to_csv("data.csv", index=False)

    def run_replay(*arguments):
        try:
            status = main(["replay", "--explainer", "saved.xai", "--model", "model", *arguments])
        except SystemExit as exit_request:
            status = exit_request.code
        output = capsys.readouterr()
        return status, output.out + output.err

    return run_replay


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"versus": "high"},
        {"unknown": ["debts", "plan_a"]},
        {"what_if": {"debts": np.int64(1), "opened": pd.Timestamp("2021-01-01")}},
        {"what_if": {"income": 60}, "propagate": False, "recourse": True},
        {"recourse": {"to": "-low", "count": 1, "ranges": {"debts": (2, np.inf)}}},
    ],
)
def test_a_json_record_is_replayed_with_its_options(replay, explainer, table, tmp_path, options):
    record = explainer.explain(table.iloc[3], **options).to_dict()
    (tmp_path / "why.json").write_text(json.dumps(record, allow_nan=False))
    assert replay("why.json") == (
        0,
        "The answer is the same.\n"
        "The version and the fingerprints of the explainer and the model match.\n",
    )


def test_each_difference_is_named_and_rounding_is_not(replay, explainer, table, tmp_path):
    record = explainer.explain(table.iloc[0]).to_dict()
    reason = record["reasons"][0]
    reason["direct"] += 0.001
    record["baseline"] += 1e-7
    (tmp_path / "why.json").write_text(json.dumps(record))
    status, output = replay("why.json", "--format", "json")
    (changed,) = json.loads(output)["records"]
    assert status == 3
    assert changed["differences"] == [
        {
            "key": f"reasons.{reason['column']}.direct",
            "recorded": reason["direct"],
            "replayed": pytest.approx(reason["direct"] - 0.001),
        }
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_batch_is_replayed_and_another_explainer_is_detected(replay, explainer, table, suffix):
    rows = table.head(12).astype({"debts": object})
    rows.loc[5, "debts"] = "many"
    rows.loc[7, "loan"] = rows.loan[6]
    rows.to_csv("data.csv", index=False)
    explain_file(explainer, "data.csv", f"why.{suffix}", recourse={"count": 1}, versus="high")
    arguments = [f"why.{suffix}"] + ([] if suffix == "jsonl" else ["--data", "data.csv"])

    status, output = replay(*arguments)
    assert status == 0
    assert "the same in all 11 records" in output
    assert "no answer: 1." in output

    fit_explainer(table.head(60)).save("saved.xai")
    status, output = replay(*arguments)
    assert status == 3
    assert "differs in 11 of 11 records" in output
    assert "explainer_fingerprint: recorded" in output
    assert "baseline: recorded" in output


def test_changed_data_is_detected_in_its_record(replay, explainer, table):
    explain_file(explainer, "data.csv", "why.csv")
    table.assign(debts=table.debts.mask(table.index == 4, 20)).to_csv("data.csv", index=False)
    status, output = replay("why.csv", "--data", "data.csv")
    assert status == 3
    assert "differs in 1 of 12 records" in output
    assert "Record 5 (id =004)" in output

    table.tail(5).to_csv("data.csv", index=False)
    status, output = replay("why.csv", "--data", "data.csv")
    assert status == 1
    assert "no row with the id '=000'" in output


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("why.json", "{", "Record 1 of why.json is invalid"),
        ("why.json", "[3]", "Record 1 of why.json is invalid"),
        ("why.json", '{"score": 0.5}', "lacks the key 'provenance'"),
        ("why.jsonl", "", "at least 1 explanation"),
        ("why.csv", "id\n1\n", "Add --data"),
        ("why.html", "", "must end in .json"),
    ],
)
def test_an_invalid_record_is_an_error(replay, tmp_path, name, content, expected_message):
    (tmp_path / name).write_text(content)
    status, output = replay(name)
    assert status == 1
    assert expected_message in output
