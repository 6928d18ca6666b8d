"""The data sets and the models that the benchmarks share."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xai_causal as xc

if TYPE_CHECKING:
    from lightgbm import LGBMModel

TITANIC_PATH = Path(__file__).parent.parent / "examples" / "titanic.csv"
MAX_TRAINING_ROWS = 10_000
MODELS = {
    "forest": lambda: RandomForestClassifier(100, min_samples_leaf=3, random_state=0),
    "boosted": lambda: HistGradientBoostingClassifier(random_state=0),
    "linear": lambda: LogisticRegression(max_iter=1000),
    "network": lambda: MLPClassifier((64, 32), max_iter=40, random_state=0),
}

type Dataset = tuple[pd.DataFrame, pd.Series]


def load_dataset(name: str, data_directory: Path) -> Dataset:
    if name == "breast cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    path, target, unused_columns, read_options = {
        "Titanic": (TITANIC_PATH, "Survived", ["PassengerId", "Name", "Ticket", "Cabin"], {}),
        "Adult": (data_directory / "adult.csv", "income", [], {}),
        "German credit": (data_directory / "german-credit.csv", "default", [], {}),
        "Telco": (data_directory / "telco-churn.csv", "Churn", ["customerID"], {"na_values": " "}),
        "Ames": (data_directory / "ames-housing.txt", "SalePrice", ["Order", "PID"], {"sep": "\t"}),
        "attrition": (data_directory / "attrition.csv", "Attrition", ["EmployeeNumber"], {}),
        "bank": (data_directory / "bank.csv", "y", [], {"sep": ";"}),
    }[name]
    frame = pd.read_csv(path, **read_options).drop(columns=unused_columns)
    return frame.drop(columns=target), frame[target]


def convert_to_categories(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype({name: "category" for name in X if X[name].dtype.kind == "O"})


def fit_lightgbm(X: pd.DataFrame, y: pd.Series, seed: int = 0) -> LGBMModel:
    import lightgbm

    model_class = lightgbm.LGBMRegressor if y.nunique() > 10 else lightgbm.LGBMClassifier
    return model_class(verbose=-1, n_jobs=1, random_state=seed).fit(X, y)


def subsample_rows(X: pd.DataFrame, y: pd.Series, seed: int) -> Dataset:
    """Return a random 80% of the rows, for retraining a model."""
    rows = X.sample(frac=0.8, random_state=seed)
    return rows, y[rows.index]


def generate_dataset(column_count: int, row_count: int, seed: int = 2027) -> Dataset:
    """Simulate a binary classification table with correlated columns, a fifth of them categorical.

    The effect sizes decay by a power law. Effects are linear, nonlinear or pairwise interactions.
    """
    rng = np.random.default_rng([seed, column_count])
    levels = pd.array(["low", "fair", "good", "top"], dtype="str")
    columns = {}
    log_odds = np.zeros(row_count)
    previous = rng.normal(size=row_count)
    for index, rank in enumerate(rng.permutation(column_count) + 1):
        values = 0.5 * previous + 0.87 * rng.normal(size=row_count)
        effects = (values, np.abs(values) - 0.8, np.tanh(2 * values), values * previous)
        log_odds += 2 * rng.choice([-1, 1]) * rank**-0.8 * effects[index % 4]
        if index % 5 == 4:
            columns[f"c{index}"] = levels.take(np.digitize(values, [-0.8, 0, 1]))
        else:
            columns[f"c{index}"] = values.round(3)
        previous = values
    is_positive = log_odds + rng.logistic(size=row_count) > 0
    return pd.DataFrame(columns), pd.Series(is_positive, name="y").astype(int)


def fit_pipeline(model_name: str, X: pd.DataFrame, y: pd.Series) -> Pipeline:
    preprocessor = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    rows = X.sample(min(len(X), MAX_TRAINING_ROWS), random_state=0)
    with warnings.catch_warnings(action="ignore"):  # the network has too few epochs to converge
        return make_pipeline(preprocessor, MODELS[model_name]()).fit(rows, y[rows.index])


def fit_and_explain_first_row(model: object, X: pd.DataFrame, y: pd.Series) -> xc.Explainer:
    """Return a fitted explainer that has also run the graph search, which `fit` defers."""
    explainer = xc.Explainer(model).fit(X, y)
    explainer.explain(X.iloc[0])
    return explainer
