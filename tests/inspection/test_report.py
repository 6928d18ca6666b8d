"""A report's summaries and pages, which share one computation of the attributions."""

import re

import numpy as np
import pandas as pd

import xai_causal as xc


def test_report_attributes_each_row_once(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(size=300), "sex": rng.choice(["f", "m"], 300)})

    def predict_limit(rows):
        return rows.income + (rows.sex == "m")

    explainer = xc.Explainer(predict_limit, task="regression", protected="sex")
    explainer.fit(X, predict_limit(X) + rng.normal(size=300))
    expected_audit = explainer.audit(X[:80]).to_html()
    engine_type = type(explainer.components.attributor.engine)
    evaluate_batch = engine_type.evaluate_batch
    row_counts = []

    def count_rows(engine, rows):
        row_counts.append(len(rows))
        return evaluate_batch(engine, rows)

    monkeypatch.setattr(engine_type, "evaluate_batch", count_rows)
    index = xc.write_report(explainer, X[:80], tmp_path / "report", recourse=False)
    assert sum(row_counts) == 80
    audit_tables = re.findall(r"<table.*?</table>", expected_audit, re.DOTALL)
    assert len(audit_tables) == 2
    assert all(table in index.read_text("utf-8") for table in audit_tables)
