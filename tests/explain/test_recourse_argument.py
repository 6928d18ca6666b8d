import numpy as np
import pandas as pd
import pytest

import xai_causal as xc


def list_side_effects(explanation):
    return [edit for change in explanation.recourse for edit in change.edits if edit.follows]


def test_propagate_applies_to_recourse():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hours": rng.normal(40, 5, 400).round()})
    X["income"] = (2 * X.hours + rng.normal(0, 4, 400)).round()
    knowledge = xc.Knowledge(require=[("hours", "income")])
    explainer = xc.Explainer(
        lambda rows: rows.hours + rows.income / 10, knowledge=knowledge, threshold=52
    ).fit(X)
    row = {"hours": 38, "income": 76}
    assert list_side_effects(explainer.explain(row, recourse=True))
    isolated = explainer.explain(row, recourse=True, propagate=False)
    assert isolated.recourse
    assert not list_side_effects(isolated)


def test_recourse_none_requests_no_search(titanic, titanic_explainer):
    assert titanic_explainer.explain(titanic.iloc[24], recourse=None).recourse is None
    with pytest.raises(xc.XaiCausalError, match="recourse must be True, False or a dict"):
        titanic_explainer.explain(titanic.iloc[24], recourse="yes")
