"""Explain an existing scikit-learn Pipeline whose input has strings and missing values."""

from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xai_causal as xc

# The training code needs no change.
titanic = pd.read_csv(Path(__file__).with_name("titanic.csv"), index_col="PassengerId")
numeric_columns = ["Pclass", "Age", "SibSp", "Parch", "Fare"]
categorical_columns = ["Sex", "Embarked"]
X, X_new, y, y_new = train_test_split(
    titanic[numeric_columns + categorical_columns], titanic["Survived"], random_state=0
)
pipeline = make_pipeline(
    make_column_transformer(
        (SimpleImputer(strategy="median"), numeric_columns),
        (OneHotEncoder(handle_unknown="ignore"), categorical_columns),
    ),
    GradientBoostingClassifier(random_state=0),
).fit(X, y)
print(f"Accuracy on new passengers: {pipeline.score(X_new, y_new):.0%}\n")

# The explainer takes the whole Pipeline, so it attributes to raw columns, not to one-hot columns.
explainer = xc.Explainer(pipeline).fit(X, y)

# A row can be a dict, a Series or a one-row frame. This passenger's age is unknown.
passenger = {
    "Pclass": 3,
    "Sex": "female",
    "Age": None,
    "SibSp": 3,
    "Parch": 1,
    "Fare": 25.47,
    "Embarked": "S",
}
explanation = explainer.explain(passenger)
print(explanation)

# explain_many batches the model calls, which is much faster than a loop over explain.
table = explainer.explain_many(X_new).to_frame()
print(table[["prediction", "score", "reason_1", "reason_2"]].head().round(2))

page_path = Path("output/wrap_pipeline.html")
page_path.parent.mkdir(exist_ok=True)
page_path.write_text(explanation.to_html(), encoding="utf-8")
print(f"\nWrote {page_path}")
