"""What identifies a row: the id column, the index and the title."""

import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo

X, latent_score = zoo.make_table()
KEYS = pd.Series([f"K{7 * i:04}" for i in range(len(X))])


def fit_explainer(frame, **options):
    explainer = xc.Explainer(zoo.predict_true_probability, discovery=zoo.FAST_DISCOVERY, **options)
    return explainer.fit(frame, latent_score.gt(0).to_numpy())


@pytest.mark.parametrize(
    ("frame", "heading"),
    [
        (X, "The model predicts"),
        (X.assign(customer=KEYS), "customer K0021: "),
        (X.assign(customer=KEYS, phone=KEYS + "x"), "The model predicts"),
        (X.assign(customer_id=KEYS, phone=KEYS + "x"), "customer_id K0021: "),
        (X.set_axis(KEYS.rename("key")).assign(other=KEYS.array), "key K0021: "),
        (X.assign(**{"Unnamed: 0": KEYS}), "Row K0021: "),
        (X.set_axis(KEYS), "Row K0021: "),
        (X.set_axis(X.index[::-1]), "Row 296: "),
        (
            X.set_axis(pd.MultiIndex.from_arrays([KEYS, X.index], names=["a", "b"])),
            "a / b K0021 / 3",
        ),
    ],
)
def test_a_row_has_one_id_in_every_input_form(frame, heading, tmp_path):
    fit_explainer(frame).save(tmp_path / "saved.xai")
    explainer = xc.Explainer.load(tmp_path / "saved.xai", zoo.predict_true_probability)
    explanations = [explainer.explain(frame.iloc[3]), explainer.explain(frame.iloc[[3]])]
    for explanation in [*explanations, explainer.explain_many(frame[:5])[3]]:
        assert explanation.to_text().startswith(heading)


def test_a_row_without_its_index_has_no_id():
    explainer = fit_explainer(X.set_axis(KEYS.rename("key")))
    assert explainer.explain(X.iloc[0].to_dict()).id is None
    assert explainer.explain(X.iloc[0], id=9).id == 9


def test_a_second_column_titles_the_page(tmp_path):
    frame = X.assign(key=KEYS, name="Person <" + KEYS.str[1:] + ">")
    explainer = fit_explainer(frame, title="name")
    explanation = explainer.explain(frame.iloc[1])
    assert explanation.to_text().startswith("key K0007 (Person <0007>): ")
    assert "Person &lt;0007&gt;" in explanation.to_html().partition("</title>")[0]
    xc.write_report(explainer, frame[:2], tmp_path / "report", recourse=False)
    assert (tmp_path / "report/rows/2-K0007.html").exists()
