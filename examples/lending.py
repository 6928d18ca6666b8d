"""Explain a declined loan on simulated applicants: python examples/lending.py

The model never reads an applicant's sex, but it reads part-time work, which is a proxy for it.
The lender, the applicant and their addresses are fictional. The letter also goes to output/.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xai_causal as xc

rng = np.random.default_rng(0)
row_count = 3000
sex = rng.choice(["female", "male"], row_count)
part_time = rng.random(row_count) < np.where(sex == "female", 0.6, 0.1)
income = (rng.lognormal(10.7, 0.3, row_count) * np.where(part_time, 0.7, 1)).round(-2)
loan = rng.lognormal(9.3, 0.45, row_count).round(-2)
card_debt = rng.gamma(2, 2000, row_count).round(-1)
late_payments = rng.poisson(card_debt / 4000)
odds = np.exp(2.6 + (income - 2 * loan - 3 * card_debt) / 15_000 - 0.5 * late_payments - part_time)
repaid = pd.Series(rng.random(row_count) < odds / (1 + odds), name="repaid")
applicants = pd.DataFrame(
    {
        "sex": sex,
        "part_time": part_time,
        "income": income,
        "loan": loan,
        "card_debt": card_debt,
        "late_payments": late_payments,
        "name": [f"Applicant {number}" for number in range(row_count)],
        "address": [f"{number} Sample Street" for number in range(row_count)],
    }
)
model = make_pipeline(StandardScaler(), LogisticRegression())
model.fit(applicants.drop(columns=["sex", "name", "address"]), repaid)

explainer = xc.Explainer(
    model,
    threshold=0.8,  # approve from an 80% probability of repayment
    compare_with={"prediction": True, "nearest": 0.25, "label": "applicants just approved"},
    favorable=True,
    protected=["sex"],
    actionable=["loan", "card_debt"],
    fixed=["late_payments"],  # paying off a card does not change the payment history
    directions={"loan": "down", "card_debt": "down"},
    ranges={"loan": (5000, 50_000)},
    max_change={"loan": "50%"},
    letter={
        "sender": "Example Lending\n1 Sample Square\nSampletown",
        "addressee": ["name", "address"],
        "contact": "reviews@example.com",
        "role": "decided",
        "forbidden": ["sex"],
    },
    knowledge=xc.Knowledge(
        tiers=[["sex"], ["part_time"], ["income", "loan", "card_debt"], ["late_payments"]]
    ),
    labels={
        "subject": "applicant",
        "score": "chance of repayment",
        "outcomes": {True: "approved", False: "declined"},
        "columns": {
            "part_time": {
                "label": "work",
                "values": {True: "part time", False: "full time"},
                "says": "works {}",
                "code": "E1",
                "reason": {True: "You work part time."},
            },
            "income": {
                "label": "income",
                "unit": "${}",
                "says": "earns {}",
                "code": "I1",
                "reason": {"low": "Your income of {} is low."},
            },
            "loan": {
                "label": "loan amount",
                "unit": "${}",
                "says": "asks for {}",
                "code": "L1",
                "reason": {"high": "The loan of {} is large."},
            },
            "card_debt": {
                "label": "card debt",
                "unit": "${}",
                "says": "owes {} on cards",
                "code": "D1",
                "reason": {"high": "You owe {} on cards."},
            },
            "late_payments": {"label": "late payments", "says": {0: "has never paid late"}},
        },
    },
).fit(applicants, repaid)

applicant = {
    "name": "A. N. Applicant",
    "address": "2 Sample Street\nSampletown",
    "sex": "female",
    "part_time": True,
    "income": 35_000,
    "loan": 14_000,
    "card_debt": 5200,
    "late_payments": 0,
}
explanation = explainer.explain(applicant, recourse=True)
print(explanation.to_text())
print("Notices for the sender:", [notice.message for notice in explanation.notices], "\n")
print(explanation.to_text(style="letter"))
Path("output").mkdir(exist_ok=True)
Path("output/letter.html").write_text(explanation.to_html(style="letter"), encoding="utf-8")
