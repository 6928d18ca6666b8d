"""Guarantee 9: an output shows ids and rare levels only of the rows that it explains."""

import re

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import xai_causal as xc
from xai_causal.serve import create_app


@pytest.mark.parametrize(("seed", "has_given_graph"), [(0, False), (1, False), (2, True)])
def test_no_output_shows_the_id_or_rare_level_of_another_row(seed, has_given_graph, tmp_path):
    rng = np.random.default_rng(seed)
    user_numbers = rng.permutation(np.repeat(np.arange(100), 3))
    X = pd.DataFrame({"user": [f"secret{i}" for i in user_numbers], "amount": rng.normal(size=300)})
    X["illness"] = rng.choice(["flu", "cold", "gout"][: 2 + seed % 2], 300)
    X.loc[: seed + 1, "illness"] = "secretillness"
    X["twin"] = X.illness.str.upper()
    y = (X.amount + rng.normal(size=300) > 0.5).rename("y")

    def model(frame):  # the rare level is the easiest way to the other outcome
        return 1 / (1 + np.exp(1 - frame.amount - 9 * (frame.illness == "secretillness")))

    graph = xc.discover(pd.concat([X.assign(y=y)] * 5), "y", kinds={"user": "id"}, bootstrap=0)
    explainer = xc.Explainer(model, graph=graph if has_given_graph else None).fit(X, y)
    client = TestClient(create_app(explainer), base_url="http://127.0.0.1")
    row = X.iloc[50]

    urls = ["/", "/openapi.json", "/graph", "/graph?format=text&by=value", "/graph?format=svg"]
    outputs = [client.get(url).text for url in urls]
    refused = client.post("/what-if", json={"row": row.to_dict(), "changes": {"illness": "pox"}})
    explanation = explainer.explain(row, recourse={"count": 20, "to": True})
    outputs += [refused.text, explanation.to_html(), str(explanation.to_dict())]
    xc.write_report(explainer, X[50:51], tmp_path / "report")
    outputs += [path.read_text() for path in (tmp_path / "report").rglob("*.*")]

    assert "'cold'" in refused.text
    assert set(re.findall(r"secret\w+", " ".join(outputs).lower())) <= {row.user}
