import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xai_causal as xc
from xai_causal.data.matching import match_level, match_levels
from xai_causal.files.read import read_chunks, read_table
from xai_causal.files.trained import as_trained, trained_levels

LEVELS = {
    "'job'": [" Clerk", " Farm hand", " Vet"],
    "zip code": ["007", "010", "20"],
    "grade": [1, 2, 3],
    "area": ["EU", "NA", "None", "?"],
    "pain": ["mild", "severe", np.nan],
}


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(len(levels), size=300) for name, levels in LEVELS.items()}
    X = pd.DataFrame({name: [LEVELS[name][code] for code in codes[name]] for name in LEVELS})
    X["age"] = rng.integers(1, 90, 300)
    return X, sum(code == 1 for code in codes.values()) + X.age / 90 > 2


@pytest.fixture
def respelled_path(training_data, tmp_path):
    """Return the path of a CSV of the training rows, with differently spelled names and levels."""
    X = training_data[0]
    columns = {
        "JOB": X["'job'"].str.strip().str.upper(),
        "Zip Code": X["zip code"].astype(int),
        "grade": X.grade.map("0{}".format),
        "area": X.area,
        "pain": X.pain.fillna("None"),
        "age": X.age.map("{:03}".format),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def build_pipeline(columns=tuple(LEVELS)):
    encoder = make_column_transformer((OneHotEncoder(), list(columns)), remainder=StandardScaler())
    return make_pipeline(encoder, LogisticRegression())


def build_imputing_pipeline():
    imputer = make_column_transformer(
        (SimpleImputer(strategy="most_frequent"), make_column_selector(dtype_exclude="number")),
        ("passthrough", ["grade", "age"]),
    )
    return make_pipeline(imputer, build_pipeline(range(5)))


def build_booster(library, name, **options):
    return getattr(pytest.importorskip(library), name)(n_estimators=20, n_jobs=1, **options)


MODELS = {
    "pipeline": build_pipeline,
    "imputer": build_imputing_pipeline,
    "search": lambda: GridSearchCV(build_pipeline(), {"logisticregression__tol": [1e-4]}, cv=2),
    "calibrated": lambda: CalibratedClassifierCV(build_pipeline(), cv=2),
    "threshold": lambda: FixedThresholdClassifier(build_pipeline()),
    "voting": lambda: VotingClassifier([("only", build_pipeline())], voting="soft"),
    "frozen": build_pipeline,
    "trees: histogram": lambda: HistGradientBoostingClassifier(max_iter=20),
    "trees: lightgbm": lambda: build_booster("lightgbm", "LGBMClassifier", verbose=-1),
    "trees: xgboost": lambda: build_booster("xgboost", "XGBClassifier", enable_categorical=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_respelled_rows_reproduce_training_predictions(training_data, respelled_path, name):
    X, y = training_data
    if name.startswith("trees"):
        X = X.astype(dict.fromkeys(LEVELS, "category"))
        X["'job'"] = X["'job'"].cat.reorder_categories(LEVELS["'job'"][::-1])
    model = MODELS[name]().fit(X, y)
    model = FrozenEstimator(model) if name == "frozen" else model
    expected = model.predict_proba(X)
    levels = trained_levels(model)
    table = as_trained(read_table(respelled_path, levels=levels), model)
    np.testing.assert_allclose(model.predict_proba(table), expected)
    explainer = xc.Explainer(model, discovery={"bootstrap": 0}, pairs=20).fit(X, y.rename("y"))
    chunk = next(read_chunks(respelled_path, explainer.schema_))[:20]
    scores = [
        explanation.score
        for explanation in explainer.explain_many(chunk.replace({"pain": {"None": None}}))
    ]
    np.testing.assert_allclose(scores, expected[:20, 1], rtol=1e-6)


def test_ordered_categories_of_lightgbm(training_data, respelled_path):
    X = training_data[0][["pain", "age"]].astype(
        {"pain": pd.CategoricalDtype(["severe", "mild"], True)}
    )
    model = build_booster("lightgbm", "LGBMClassifier", verbose=-1).fit(X, training_data[1])
    actual = as_trained(read_table(respelled_path), model)[["pain", "age"]]
    np.testing.assert_allclose(model.predict_proba(actual), model.predict_proba(X))


def test_missing_value_becomes_the_training_marker():
    table = pd.DataFrame({"x": ["eu", None]})
    encoder = OneHotEncoder().fit(pd.DataFrame({"x": ["EU", "NA"]}))
    assert list(as_trained(table, encoder).x) == ["EU", "NA"]
    imputer = SimpleImputer(missing_values=-1).fit(pd.DataFrame({"x": [1, -1]}))
    assert list(as_trained(pd.DataFrame({"x": [1, None]}), imputer).x) == [1, -1]


def test_distinct_training_levels_are_not_merged(tmp_path):
    X = pd.DataFrame({"x": ["male", "Male", "male ", "male"], "z": ["a", "b", "a", "b"]})
    X.to_csv(tmp_path / "t.csv", index=False)
    levels = trained_levels(OneHotEncoder().fit(X))
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv", levels=levels), X)


def test_frame_is_unchanged_for_a_function_model(training_data):
    pd.testing.assert_frame_equal(
        as_trained(training_data[0], lambda frame: frame.age), training_data[0]
    )


@pytest.mark.parametrize(
    ("value", "levels", "expected"),
    [
        (" MALE", ["male", "female"], "male"),
        ("a", ["A", "a"], "a"),
        ("a ", ["A", "a"], "a"),
        ("AB", ["Ab", "aB"], "AB"),
        ("007", [7, 8], 7),
        (7.0, ["007", "008"], "007"),
        (7, ["007", "07"], 7),
        ("TRUE", [False, True], True),
        ("1,5", [1.5, 2.0], 1.5),
        ("1,000", [1, 2], "1,000"),
        ("9007199254740993", [9007199254740992], "9007199254740993"),
        ("other", ["male"], "other"),
        ("mPa", ["MPa"], "mPa"),
        ("MW", ["mW"], "MW"),
        ("PHD", ["PhD"], "PhD"),
    ],
)
def test_match_level(value, levels, expected):
    for actual in match_level(value, levels), match_levels(pd.Series([value]), levels)[0]:
        assert (actual, type(actual)) == (expected, type(expected))
