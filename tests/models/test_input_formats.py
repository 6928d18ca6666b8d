"""The model receives each row unchanged, independent of the batch and the interface."""

import json
import zlib

import joblib
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import xai_causal as xc
from tests import zoo
from xai_causal.batch import explain_file
from xai_causal.cli import main
from xai_causal.serve import create_app

LARGE_INTEGER = 2**60


def hash_rows(frame):
    """A model that is sensitive to any change in a value's text form, such as 101 to 101.0."""
    columns = (frame[name].astype(object).map(str).where(frame[name].notna(), "") for name in frame)
    hashes = [[zlib.crc32(value.encode()) % 1000 for value in column] for column in columns]
    return np.sum(hashes, axis=0) / 1000


def make_mixed_table(seed, row_count=60):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D")
    return pd.DataFrame(
        {
            "store": rng.integers(101, 108, row_count),
            "small": rng.integers(100, size=row_count).astype("int8"),
            "account": LARGE_INTEGER + rng.integers(9, size=row_count),
            "nullable": pd.array(rng.integers(9, size=row_count), "Int64"),
            "weight": rng.random(row_count).round(2),
            "flag": rng.random(row_count) < 0.5,
            "code": rng.choice(["1", "2", "007"], row_count),
            "shade": pd.Categorical(rng.choice(["red", "blue"], row_count)),
            "day": days.strftime("%d/%m/%Y"),
            "moment": days,
        }
    )


def make_unusual_rows(X, seed):
    """Return rows as dicts, most with one value that its column's dtype cannot hold."""
    replacements = [
        ("store", None),
        ("store", 2.5),
        ("small", 300),
        ("account", None),
        ("nullable", None),
    ]
    replacements += [
        ("flag", None),
        ("shade", "green"),
        ("shade", "pink"),
        ("code", "3"),
        ("day", None),
    ]
    rows = X[:14].astype(object).assign(moment=X.moment[:14].astype(str)).to_dict("records")
    for row, (name, value) in zip(
        np.random.default_rng(seed).permutation(rows), replacements, strict=False
    ):
        row[name] = value
    return rows


def score_single_row(row):
    return hash_rows(pd.DataFrame([row | {"moment": pd.Timestamp(row["moment"])}]))[0]


def write_rows(rows, path):
    frame = pd.DataFrame(rows, dtype=object)
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".xlsx":  # Excel cannot store such large integers exactly
        frame.assign(account=frame.account.map(str, na_action="ignore")).to_excel(path, index=False)
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path)


@pytest.mark.parametrize("seed", range(2))
def test_the_score_matches_the_model_in_every_interface(seed, tmp_path):
    X = make_mixed_table(seed)
    explainer = xc.Explainer(hash_rows, discovery=zoo.FAST_DISCOVERY, pairs=20).fit(X)
    rows = make_unusual_rows(X, seed)
    expected = pytest.approx([score_single_row(row) for row in rows], abs=1e-9)

    explanations = explainer.explain_many(rows)
    assert [explanation.score for explanation in explanations] == expected
    single_explanations = [explainer.explain(row) for row in rows]
    assert [explanation.to_text() for explanation in single_explanations] == [
        explanation.to_text() for explanation in explanations
    ]
    # The model is additive, so a column's Shapley value reveals the dtypes of the masked rows.
    for row, explanation in zip(rows, explanations, strict=True):
        row_score = hash_rows(pd.DataFrame({"store": [row["store"]]}))[0]
        mean_score = hash_rows(X[["store"]]).mean()
        assert explanation.reasons.direct["store"] == pytest.approx(
            row_score - mean_score, abs=0.12
        )

    client = TestClient(create_app(explainer), base_url="http://127.0.0.1")
    assert [
        record["score"] for record in client.post("/explain-many", json={"rows": rows}).json()
    ] == expected
    for suffix in ("csv", "jsonl", "xlsx", "parquet"):
        write_rows(rows, tmp_path / f"rows.{suffix}")
        explain_file(
            explainer, tmp_path / f"rows.{suffix}", tmp_path / "explanations.parquet", jobs=1
        )
        assert list(pd.read_parquet(tmp_path / "explanations.parquet").score) == expected, suffix


def predict_from_local_date(frame):
    return pd.to_datetime(frame.day, format="%d/%m/%Y", errors="coerce").dt.month.fillna(0) / 2


def predict_from_iso_date(frame):
    return pd.to_datetime(frame.day, format="%Y-%m-%d").dt.month / 2


def predict_from_string(frame):
    return (frame.code == "1") * 1.5


def predict_from_number(frame):
    return (frame.code == 1) * 1.5


def predict_from_integer(frame):
    return (frame.store.astype(str) == "101") * 1.5


@pytest.mark.parametrize(
    "model",
    [
        predict_from_local_date,
        predict_from_iso_date,
        predict_from_string,
        predict_from_number,
        predict_from_integer,
    ],
)
def test_the_command_passes_each_column_in_the_dtype_that_the_model_reads(model, tmp_path, capsys):
    rows = make_mixed_table(0)[["store", "code", "day"]].replace({"007": "7"}).astype(object)
    rows.loc[0] = [101, "1", "01/03/2024"]
    rows.loc[1, "store"] = None
    data_path = tmp_path / "rows.jsonl"
    model_path = tmp_path / "model.joblib"
    write_rows(rows.to_dict("records"), data_path)
    joblib.dump(model, model_path)
    options = ["--row", "1", "--format", "json", "--bootstrap", "0"]
    assert main(["explain", str(data_path), "--model", str(model_path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == 1.5


@pytest.mark.parametrize(("unit", "outcome_unit"), [(1e-9, 1), (1e60, 1), (1, 1e-12)])
def test_the_built_in_forest_learns_at_any_scale(unit, outcome_unit):
    X, value = zoo.make_table()
    X = X.assign(income=X.income.astype(float) * unit)
    y = value * outcome_unit
    explainer = xc.Explainer(discovery=zoo.FAST_DISCOVERY).fit(X, y)
    assert explainer.validation_.value > 0.5
    explanation = explainer.explain(X.loc[X.income.idxmax()])
    assert explanation.facts[0].column == "income"
    assert y.mean() < explanation.score < y.max()
