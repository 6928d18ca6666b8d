import xai_causal as xc
from tests.inspection.diff_cases import X_FIT, fit_linear_explainer
from xai_causal.serve import create_app


def test_explain_change_equals_python(client, explainer, row):
    after = row | {"income": 70, "opened": "2021-05-06"}
    response = client.post("/explain-change", json={"before": row, "after": after})
    assert response.json() == explainer.explain_change(row, after).to_dict()
    response = client.post("/explain-change", json={"before": row, "after": row | {"income": "x"}})
    assert (response.status_code, response.json()["field"]) == (422, "income")


def test_compare_models_needs_the_columns_of_both_models(start_server):
    champion = fit_linear_explainer("champion")
    challenger = fit_linear_explainer("challenger")
    row = X_FIT.iloc[0].to_dict()
    expected = xc.compare_models(champion, challenger, X_FIT[:5]).explain(row).to_dict()
    with start_server(create_app(champion, challenger=challenger)) as client:
        assert client.post("/compare-models", json={"row": row}).json() == expected
        del row["drifting"]
        assert client.post("/compare-models", json={"row": row}).status_code == 422
        assert "/compare-models" in client.get("/openapi.json").json()["paths"]
