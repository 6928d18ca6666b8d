"""Checks printed statements with the oracle in `tests/oracle`, on real and simulated tables.

Each table is sampled down to 500 rows. A forest, LightGBM, a linear model and a neural network
are fitted on 400, and the explained rows come from the other 100. The scales, a threshold, sample
weights and a comparison group rotate over the models. Each row is checked in all four styles, as
text, Markdown and a page, and a statement counts once per style. Every third row asks for recourse.

The remainder is compared with the largest point in the standard texts of all 100 held-out rows.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.cases import Dataset, convert_to_categories, load_dataset
from benchmarks.measurement import format_table
from benchmarks.networks import NETWORKS, sample_network
from tests.oracle.adapter import Findings, check_row, fit_explainer
from tests.oracle.model_truth import Case
from tests.oracle.reading import TARGET_NAME

TRAINING_ROWS = 400
HELD_OUT_ROWS = 100
MIN_TRAINING_ROWS = 20
MAX_CHECKED_ROWS = 12  # per model
CHECKED_CELLS = 130  # rows times columns per model, since the oracle's cost grows with the width
MAX_CLASSES = 10
MAX_LISTED_FAILURES = 40
MODEL_NAMES = ("forest", "LightGBM", "linear", "network")
SHARED_TABLES = ("Titanic", "Adult", "German credit", "Telco", "Ames", "attrition", "bank")
TARGET_BY_FILE = {
    "credit-g.csv": "'class'",
    "insurance-charges.csv": "charges",
    "penguins.csv": "species",
    "pima-diabetes.csv": "Outcome",
    "sachs.2005.continuous.txt": "akt",
    "ordered/abalone.txt": "Whole",
    "ordered/cover-type.txt": "Type",
    "ordered/forest-fires.txt": "Fire",
    "ordered/seoul-bike.txt": "RentedBikeCount",
}
BUNDLED_TABLES = ("iris", "wine", "breast_cancer", "diabetes", "digits", "linnerud")
TARGET_BY_STATSMODELS_TABLE = {
    "anes96": "vote",
    "ccard": "AVGEXP",
    "fair": "affairs",
    "grunfeld": "invest",
    "modechoice": "choice",
    "randhie": "mdvis",
    "star98": "NABOVE",
    "statecrime": "violent",
}


def run_benchmark(data_directory: Path) -> str:
    table_rows = []
    failures = []
    counts: Counter[str] = Counter()
    all_flags = []
    for table_index, (name, (X, y)) in enumerate(iter_tables(data_directory)):
        findings, remainder_flags = check_table(X, y, table_index)
        share = f"{np.mean(remainder_flags):.1%}"
        table_rows.append([name, findings.counts.total(), len(findings.failures), share])
        failures += [f"- {name}, {kind}: {text}" for kind, text in findings.failures]
        counts += findings.counts
        all_flags += remainder_flags
    table_rows.append(["all", counts.total(), len(failures), f"{np.mean(all_flags):.1%}"])
    header = ["table", "statements", "false", "standard texts with remainder over lead"]
    return "\n\n".join(
        [
            format_table(header, table_rows),
            format_table(["kind", "statements"], counts.most_common()),
            "\n".join(failures[:MAX_LISTED_FAILURES]),
        ]
    )


def iter_tables(data_directory: Path) -> Iterator[tuple[str, Dataset]]:
    for name in SHARED_TABLES:
        yield name, load_dataset(name, data_directory)
    for file_name, target in TARGET_BY_FILE.items():
        separator = "," if file_name.endswith(".csv") else "\t"
        frame = pd.read_csv(data_directory / file_name, sep=separator)
        yield Path(file_name).stem, (frame.drop(columns=target), frame[target])
    for name in BUNDLED_TABLES:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, (X, y if y.ndim == 1 else y.iloc[:, 0])
    for name, target in TARGET_BY_STATSMODELS_TABLE.items():
        frame = getattr(sm.datasets, name).load_pandas().data.reset_index(drop=True)
        yield name, (frame.drop(columns=target), frame[target])
    for name in NETWORKS:
        path = data_directory / "networks" / f"{name}.bif"
        table = sample_network(path, TRAINING_ROWS + HELD_OUT_ROWS, seed=0)
        yield f"{name} network", (table.frame.drop(columns=table.target), table.frame[table.target])


def check_table(X: pd.DataFrame, y: pd.Series, table_index: int) -> tuple[Findings, list[bool]]:
    """Return the oracle's findings, and whether each text's remainder is larger than its lead."""
    rows = convert_to_categories(X).sample(frac=1, random_state=0)[: TRAINING_ROWS + HELD_OUT_ROWS]
    y = y[rows.index].reset_index(drop=True).rename(TARGET_NAME)
    rows = rows.reset_index(drop=True)
    held_out_count = len(rows) * HELD_OUT_ROWS // (TRAINING_ROWS + HELD_OUT_ROWS)
    training_count = len(rows) - held_out_count
    if training_count < MIN_TRAINING_ROWS:  # so small a table is explained on its training rows
        training_count = held_out_count = len(rows)
    held_out = rows[-held_out_count:].reset_index(drop=True)
    checked_count = min(MAX_CHECKED_ROWS, len(held_out), max(2, CHECKED_CELLS // X.shape[1]))

    findings = Findings()
    remainder_flags = []
    options = {}
    for model_index, model_name in enumerate(MODEL_NAMES):
        variant = (table_index + model_index) % len(MODEL_NAMES)
        case = build_case(rows[:training_count], y[:training_count], model_name, variant)
        explainer = fit_explainer(case, **options)
        options = {"graph": explainer.graph_, "discovery": None}
        for row_index in range(checked_count):
            row = held_out.iloc[[(model_index + row_index) % len(held_out)]].reset_index(drop=True)
            check_row(case, explainer, row, findings, recourse=row_index % 3 == 1)
        explanations = explainer.explain_many(held_out)
        remainder_flags += [is_remainder_over_lead(item.to_text()) for item in explanations]
    return findings, remainder_flags


def build_case(X: pd.DataFrame, y: pd.Series, model_name: str, variant: int) -> Case:
    """Variant 0 has the defaults, 1 a link, 2 a threshold or margins, 3 weights or a group."""
    is_classification = y.nunique() <= MAX_CLASSES
    is_positive = not is_classification and y.min() > 0
    estimator = create_estimator(model_name, y, is_classification)
    case = Case(X, y, model=None)
    if variant == 1 and is_classification:
        case.scale = "log-odds"
    elif variant == 1 and is_positive and model_name != "network":
        case.scale = "log"
        if model_name == "linear":
            estimator = PoissonRegressor(alpha=y.mean() / 10)
        elif model_name == "LightGBM":
            estimator.set_params(objective="poisson")
    elif variant == 2 and is_classification and model_name == "linear":
        estimator = LinearSVC(C=0.1)
    elif variant == 2 and (y.nunique() == 2 or not is_classification):
        case.threshold = 0.3 if is_classification else float(f"{y.quantile(0.7):.2g}")
    elif variant == 3 and model_name in ("forest", "linear"):
        case.sample_weight = np.random.default_rng(0).choice([1.0, 3.0], len(X))
    elif variant == 3:
        case.reference = X[: len(X) // 2]
    case.model = fit_pipeline(estimator, X, y)
    return case


def create_estimator(model_name: str, y: pd.Series, is_classification: bool):
    forest_options = {"n_estimators": 15, "min_samples_leaf": 3, "random_state": 0}
    boosting_options = {"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
    network_options = {"hidden_layer_sizes": (12,), "solver": "lbfgs", "random_state": 0}
    if is_classification:
        return {
            "forest": RandomForestClassifier(**forest_options),
            "LightGBM": lightgbm.LGBMClassifier(**boosting_options),
            "linear": LogisticRegression(C=0.3, max_iter=300),
            "network": MLPClassifier(alpha=3, **network_options),
        }[model_name]
    return {
        "forest": RandomForestRegressor(**forest_options),
        "LightGBM": lightgbm.LGBMRegressor(min_child_samples=5, **boosting_options),
        "linear": Ridge(10),
        "network": MLPRegressor(alpha=y.std(), **network_options),
    }[model_name]


def fit_pipeline(estimator, X: pd.DataFrame, y: pd.Series) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    preprocessor = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    with warnings.catch_warnings(action="ignore"):  # convergence does not matter here
        return make_pipeline(preprocessor, estimator).fit(X, y)


def is_remainder_over_lead(text: str) -> bool:
    lines = re.findall(r"^(  \d+\. )?.*\S  +([+-]?[\d,.]*\d)%?$", text, re.MULTILINE)
    figures = [(bool(number), abs(float(figure.replace(",", "")))) for number, figure in lines]
    lead = max((figure for is_point, figure in figures if is_point), default=0)
    return any(figure > lead for is_point, figure in figures if not is_point)
