"""The outcomes that are passed to an overview or a report decide its backing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import xai_causal as xc


def simulate_period(promo_agreement, seed, row_count=1500):
    """Churn depends on usage alone. `promo` equals churn in a fraction of the rows."""
    rng = np.random.default_rng(seed)
    usage = rng.normal(size=row_count)
    churn = (usage + rng.logistic(size=row_count) > 0).astype(int)
    promo = np.where(rng.random(row_count) < promo_agreement, churn, 1 - churn)
    return pd.DataFrame({"usage": usage, "promo": promo}), pd.Series(churn, name="churn")


@pytest.fixture(scope="module")
def explainer():
    X, y = simulate_period(0.8, seed=0)
    return xc.Explainer(LogisticRegression().fit(X, y)).fit(X, y)


@pytest.mark.parametrize(
    ("promo_agreement", "expected"),
    [(0.8, "confirmed"), (0.5, "unconfirmed"), (0.2, "contradicted")],
)
def test_given_outcomes_decide_the_backing(explainer, promo_agreement, expected):
    X, y = simulate_period(promo_agreement, seed=1)
    overview = explainer.overview(X, y)
    assert overview.importance.backing.to_dict() == {"promo": expected, "usage": "confirmed"}
    assert overview.backed_by == ("given", 1500, 1500, 100)
    assert {fact.backing for fact in explainer.explain(X[:1]).facts} == {"confirmed"}


def test_row_pages_follow_the_given_outcomes(explainer, tmp_path):
    X, y = simulate_period(0.2, seed=1, row_count=120)
    xc.write_report(explainer, X, tmp_path / "report", y=y, recourse=False)
    page = (tmp_path / "report/rows/1.html").read_text("utf-8")
    assert "The data points the other way" in page
    assert "120 rows given here" in page


@pytest.mark.parametrize(
    ("select_rows", "reason"),
    [(lambda y: y.index < 60, "too few to test"), (lambda y: y == 1, "vary too little")],
)
def test_untestable_rows_leave_the_backing_to_the_fitted_rows(explainer, select_rows, reason):
    X, y = simulate_period(0.2, seed=1)
    overview = explainer.overview(X[select_rows(y)], y[select_rows(y)])
    text = " ".join(overview.to_text().split())
    assert overview.importance.backing["promo"] == "confirmed"
    assert reason in text
    assert "1,500 rows kept from fit" in text


def test_outcomes_back_an_explainer_that_was_fitted_without_any(explainer):
    X, y = simulate_period(0.8, seed=1)
    unlabeled_explainer = xc.Explainer(explainer.model_).fit(X)
    assert "confirmed" not in unlabeled_explainer.overview(X).to_text()
    overview = unlabeled_explainer.overview(X, y)
    assert set(overview.importance.backing) == {"confirmed"}
    assert "What the data ties to the prediction" in overview.to_html()


def test_leak_in_the_given_rows_is_cautioned(explainer):
    overview = explainer.overview(*simulate_period(0.995, seed=1))
    assert overview.importance.leak.to_dict() == {"promo": True, "usage": False}
    assert "read off promo" in overview.to_html()


def test_redundant_feature_names_its_screen():
    def simulate_prices(seed):
        rng = np.random.default_rng(seed)
        size, room_noise, price_noise = rng.normal(size=(3, 800))
        return pd.DataFrame({"size": size, "rooms": size + room_noise}), size + price_noise

    explainer = xc.Explainer(lambda rows: rows["size"] + rows.rooms / 4, task="regression")
    overview = explainer.fit(*simulate_prices(0)).overview(*simulate_prices(1))
    assert overview.importance.loc["rooms", "backing"] == "redundant"
    assert "no clear effect of it once size is known" in overview.to_html()
