"""Review a faulty model, repair it and review it again: python examples/review_model.py

A churn model is trained on last year's simulated customers and reviewed on this year's. It has
three faults. Last year the retention team called customers who had already given notice, so the
call is a shortcut. The training job reversed the count of complaints. And business customers in
the north now leave for a new competitor. Prices have also risen.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import xai_causal as xc

rng = np.random.default_rng(0)


def simulate_customers(row_count: int, *, is_this_year: bool) -> tuple[pd.DataFrame, pd.Series]:
    customers = pd.DataFrame(
        {
            "tenure": rng.integers(1, 72, row_count),
            "price": rng.normal(72 if is_this_year else 60, 15, row_count).round(),
            "complaints": rng.poisson(1, row_count),
            "plan": pd.Categorical(rng.choice(["business", "home"], row_count, p=[0.3, 0.7])),
            "region": pd.Categorical(rng.choice(["east", "north", "south"], row_count)),
        }
    )
    log_odds = 0.05 * customers.price - 0.06 * customers.tenure + 0.8 * customers.complaints - 3
    if is_this_year:
        log_odds += 5 * ((customers.plan == "business") & (customers.region == "north"))
    churned = (log_odds + rng.logistic(size=row_count) > 0).rename("churned")
    call_rate = 0.3 if is_this_year else np.where(churned, 0.7, 0.1)
    customers["called"] = rng.random(row_count) < call_rate
    return customers, churned


def train_model(X: pd.DataFrame, y: pd.Series) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=0).fit(X, y)


X_last, y_last = simulate_customers(3000, is_this_year=False)
X_now, y_now = simulate_customers(3000, is_this_year=True)

# Production passes the true count, so the model uses it in the wrong direction.
model = train_model(X_last.assign(complaints=3 - X_last.complaints), y_last)
explainer = xc.Explainer(model).fit(X_last, y_last)
review = explainer.review_model(X_now, y_now)
print(review.to_text())
Path("output").mkdir(exist_ok=True)
Path("output/review.html").write_text(review.to_html(), encoding="utf-8")

print("The first finding's first example row:\n")
example_row = review.findings.example_rows.iloc[0][0]
print(explainer.explain(X_now.loc[example_row]).to_text(style="brief"))

print("After retraining on this year's customers, with true counts and without the call:\n")
X_now = X_now.drop(columns="called")
X_next, y_next = simulate_customers(3000, is_this_year=True)
repaired = xc.Explainer(train_model(X_now, y_now)).fit(X_now, y_now)
print(repaired.review_model(X_next, y_next).to_text())
