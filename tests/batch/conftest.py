import json

import numpy as np
import pandas as pd
import pytest

from xai_causal import Explainer
from xai_causal.batch import job


@pytest.fixture(scope="session")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "loan": np.arange(101, 161),
            "income": rng.normal(50, 10, 60).round(1),
            "debts": rng.integers(0, 9, 60),
            "home": rng.choice(["own", "rent"], 60),
            "note": [f"private remark {index}" for index in range(60)],
        }
    )
    return table.assign(paid=(table.income - 3 * table.debts > 38).astype(int))


@pytest.fixture(scope="session")
def explainer(loans):
    def predict_probability(rows):  # a closure, which pickle alone could not send to a worker
        if (rows.income == 666).any():
            raise ValueError(f"cannot score {rows.to_dict()}")
        return 1 / (1 + np.exp((38 - rows.income + 3 * rows.debts) / 5 - (rows.home == "own")))

    X = loans.drop(columns=["paid", "note"])
    return Explainer(predict_probability, id="loan", pairs=20, discovery={"bootstrap": 0}).fit(
        X, loans.paid
    )


@pytest.fixture(scope="session")
def expected(explainer, loans):
    return explainer.explain_many(loans)


@pytest.fixture
def source(loans, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path / "loans.csv"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(job, "MAX_CHUNK_ROWS", 7)


@pytest.fixture(scope="session")
def parse_rounded_json():
    """Return a JSON parser that rounds floats, so that results do not depend on the chunk size."""
    return lambda text: json.loads(text, parse_float=lambda number: round(float(number), 9))


@pytest.fixture(scope="session")
def read_lines(parse_rounded_json):
    return lambda path: [parse_rounded_json(line) for line in path.read_bytes().splitlines()]


@pytest.fixture(scope="session")
def convert_to_lines(parse_rounded_json):
    def convert_explanations(explanations):
        records = (
            explanation.to_dict() | {"text": explanation.to_text()} for explanation in explanations
        )
        return [parse_rounded_json(json.dumps(record)) for record in records]

    return convert_explanations
