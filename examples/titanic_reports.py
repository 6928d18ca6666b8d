"""Write an HTML report for each Titanic passenger, and an index page, to output/titanic."""

from pathlib import Path

import pandas as pd

import xai_causal as xc

example_directory = Path(__file__).parent
passengers = pd.read_csv(example_directory / "titanic.csv")
X, y = passengers.drop(columns="Survived"), passengers["Survived"]

# With no model, the explainer trains a random forest. The config gives readable labels.
explainer = xc.Explainer.from_config(example_directory / "titanic.toml").fit(X, y)
print(explainer.explain(X.iloc[24], what_if={"Pclass": 2}))

index_path = xc.write_report(explainer, X, "output/titanic", progress=True)
print(f"Open {index_path} in a browser.")
