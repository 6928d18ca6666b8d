"""A simulated table, a model of each supported kind, and exact Shapley values by enumeration.

A case whose library is not installed is skipped.
"""

from functools import cache, partial
from itertools import product
from math import factorial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pytest import importorskip
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import xai_causal as xc

FAST_DISCOVERY = {"bootstrap": 0}
NUMERIC_COLUMNS = ["age", "income", "children"]


def make_table(row_count=300, seed=0):
    """Return mixed columns with missing values, and a target that is independent of `noise`."""
    rng = np.random.default_rng(seed)
    age = rng.normal(40, 10, row_count).round(1)
    job = rng.choice(["clerk", "farmer", "None"], row_count, p=[0.5, 0.3, 0.2])
    income = (age / 2 + 10 * (job == "clerk") + rng.normal(0, 5, row_count)).astype("float32")
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(row_count) < 0.1, np.nan, age),
            "job": job,
            "income": income,
            "children": rng.poisson(1.2, row_count),
            "owner": rng.random(row_count) < 0.4,
            "noise": rng.normal(size=row_count),
        }
    )
    latent = (income - 25) / 5 + X.owner * (job == "farmer") * 2 - 0.6 * X.children + 0.5
    return X, (latent + rng.logistic(size=row_count) / 2).rename("y")


def make_model_pipeline(final_estimator):
    numeric_encoder = make_pipeline(SimpleImputer(), StandardScaler())
    one_hot_encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer(
            (numeric_encoder, NUMERIC_COLUMNS), (one_hot_encoder, ["job", "owner"])
        ),
        final_estimator,
    )


def predict_true_probability(frame):
    log_odds = (
        (frame.income - 25) / 5 + 2 * frame.owner * (frame.job == "farmer") - 0.6 * frame.children
    )
    return 1 / (1 + np.exp(-log_odds.to_numpy(dtype=float)))


def build_onnx_classifier(model):
    """Convert a LogisticRegression: named columns become inputs, and text classes a ZipMap."""
    from onnx import TensorProto, helper

    def describe_tensor(name, dtype, *shape):
        return helper.make_tensor_value_info(name, dtype, [None, *shape])

    names = list(getattr(model, "feature_names_in_", ["features"]))
    width = model.n_features_in_ // len(names)
    inputs = [describe_tensor(name, TensorProto.FLOAT, width) for name in names]
    coefficients = model.coef_
    intercepts = model.intercept_
    if len(model.classes_) == 2:
        coefficients = np.vstack([np.zeros_like(coefficients), coefficients])
        intercepts = np.append(0.0, intercepts)
    has_text_classes = isinstance(model.classes_[0], str)
    labels_key = "classlabels_strings" if has_text_classes else "classlabels_ints"
    classifier_attributes = {"domain": "ai.onnx.ml", labels_key: model.classes_.tolist()}
    nodes = [
        helper.make_node("Concat", names, ["matrix"], axis=1),
        helper.make_node(
            "LinearClassifier",
            ["matrix"],
            ["label", "scores"],
            coefficients=coefficients.ravel().tolist(),
            intercepts=intercepts.tolist(),
            post_transform="SOFTMAX",
            **classifier_attributes,
        ),
    ]
    if has_text_classes:
        nodes.append(
            helper.make_node("ZipMap", ["scores"], ["scores_by_class"], **classifier_attributes)
        )
        score_type = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
        map_type = helper.make_map_type_proto(TensorProto.STRING, score_type)
        outputs = [
            describe_tensor("label", TensorProto.STRING),
            helper.make_value_info("scores_by_class", helper.make_sequence_type_proto(map_type)),
        ]
    else:
        outputs = [
            describe_tensor("label", TensorProto.INT64),
            describe_tensor("scores", TensorProto.FLOAT, len(model.classes_)),
        ]
    graph = helper.make_graph(nodes, "classifier", inputs, outputs)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class ModelCase(NamedTuple):
    model: Any
    X: Any
    y: Any
    options: dict = {}  # noqa: RUF012
    unused_columns: tuple = ("noise",)
    score_function: Any = None  # maps rows to scores; None uses the scikit-learn methods
    sample_weights: Any = None


def compute_expected_scores(case, model, rows):
    """Return the model library's own scores on the explained scale, one column per class."""
    if case.score_function:
        values = np.asarray(case.score_function(rows), dtype=float)
    else:
        rows = rows[list(model.feature_names_in_)] if hasattr(model, "feature_names_in_") else rows
        methods = ("predict_proba", "decision_function", "predict", "__call__")
        values = next(getattr(model, method) for method in methods if hasattr(model, method))(rows)
    values = np.asarray(values, dtype=float).reshape(len(rows), -1)
    if values.shape[1] == 1 and hasattr(model, "decision_function"):
        values = np.hstack([-values, values])
    scale = case.options.get("scale")
    if scale == "log-odds":
        return logit(values)
    return np.log(values) if scale == "log" else values


def stack_binary_probabilities(probabilities):
    return np.column_stack([1 - np.ravel(probabilities), np.ravel(probabilities)])


def _build_core_cases():
    X, y_numeric = make_table()
    y_binary = y_numeric.gt(0).map({True: "yes", False: "no"})
    y_multiclass = pd.cut(y_numeric, [-99, -1, 1, 99], labels=["low", "middle", "top"]).astype(str)
    X_categorical = X.astype({"job": "category"})
    X_array = X[["income", "children", "owner"]].to_numpy(dtype=float)
    forest = RandomForestClassifier(10, min_samples_leaf=3, random_state=0)

    def fit_case(model, data, y, **options):
        return ModelCase(clone(model).fit(data, y), data, y, options)

    def fit_case_without_noise(model, y):  # the explainer gets more columns than the model reads
        return ModelCase(model.fit(X_categorical.drop(columns="noise"), y), X_categorical, y)

    def build_xgboost_case(y):
        from xgboost import XGBClassifier

        return fit_case_without_noise(
            XGBClassifier(n_estimators=15, enable_categorical=True, n_jobs=1), y
        )

    def build_lightgbm_case(class_name, y):
        import lightgbm as lgb

        return fit_case_without_noise(
            getattr(lgb, class_name)(n_estimators=20, verbose=-1, n_jobs=1), y
        )

    def build_labels_only_case():
        svc = make_model_pipeline(LinearSVC()).fit(X, y_binary)
        return ModelCase(
            svc.predict,
            X,
            y_binary,
            score_function=lambda rows: stack_binary_probabilities(svc.predict(rows) == "yes"),
        )

    def build_multi_output_case():
        y = pd.DataFrame({"owner": X.owner.map({True: "is", False: "not"}), "level": y_multiclass})
        model = clone(make_model_pipeline(forest)).fit(X, y)
        return ModelCase(
            model,
            X,
            y,
            {"output": "level"},
            score_function=lambda rows: model.predict_proba(rows)[1],
        )

    def build_proportions_case():
        y = stack_binary_probabilities(expit(y_numeric))
        model = make_model_pipeline(LinearRegression()).fit(X, y)
        return ModelCase(
            model, X, y, {"output": 1}, score_function=lambda rows: model.predict(rows)[:, 1]
        )

    def build_text_case():
        texts = pd.Series(
            [
                f"review {index} is {'good' if score > 0 else 'bad'}"
                for index, score in y_numeric.items()
            ]
        )
        model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, y_binary)
        return ModelCase(
            model,
            texts.to_frame("text"),
            y_binary,
            unused_columns=(),
            score_function=lambda rows: model.predict_proba(rows.text),
        )

    tuned = TunedThresholdClassifierCV(
        make_model_pipeline(LogisticRegression()), scoring="f1", cv=3
    )
    fixed = FixedThresholdClassifier(LogisticRegression(), threshold=0.8)
    return {
        "forest pipeline": lambda: fit_case(make_model_pipeline(forest), X, y_binary),
        "three classes": lambda: fit_case(
            make_model_pipeline(LogisticRegression()), X, y_multiclass
        ),
        "linear regression": lambda: fit_case(
            make_model_pipeline(LinearRegression()), X, y_numeric
        ),
        "boosted regression": lambda: fit_case_without_noise(
            HistGradientBoostingRegressor(max_iter=15), y_numeric
        ),
        "categorical forest": lambda: fit_case_without_noise(
            clone(forest).set_params(categorical_features="from_dtype"), y_binary
        ),
        "tuned threshold": lambda: fit_case(tuned, X, y_numeric > 1),
        "fixed threshold": lambda: fit_case(make_model_pipeline(fixed), X, y_binary, positive="no"),
        "user threshold": lambda: fit_case(
            make_model_pipeline(LogisticRegression()), X, y_binary, threshold=0.25
        ),
        "ties": lambda: fit_case(make_model_pipeline(KNeighborsClassifier(2)), X, y_binary),
        "ties of three": lambda: fit_case(
            make_model_pipeline(KNeighborsClassifier(2)), X, y_multiclass
        ),
        "margins": lambda: fit_case(make_model_pipeline(LinearSVC()), X, y_binary, positive="no"),
        "margins of three": lambda: fit_case(make_model_pipeline(LinearSVC()), X, y_multiclass),
        "labels only": build_labels_only_case,
        "log-odds": lambda: fit_case(
            make_model_pipeline(LogisticRegression()), X, y_binary, scale="log-odds"
        ),
        "log regression": lambda: fit_case(
            make_model_pipeline(GradientBoostingRegressor(n_estimators=15)),
            X,
            np.exp(y_numeric / 9),
            scale="log",
        ),
        "weighted": lambda: fit_case(make_model_pipeline(forest), X, y_binary)._replace(
            sample_weights=X.children**2
        ),
        "one of several": build_multi_output_case,
        "shares regression": build_proportions_case,
        "one text": build_text_case,
        "array": lambda: fit_case(
            LogisticRegression(), X_array, y_numeric.gt(0).to_numpy() + 1.0
        )._replace(unused_columns=()),
        "xgboost": lambda: build_xgboost_case(y_numeric.gt(0).astype(int)),
        "lightgbm": lambda: build_lightgbm_case("LGBMClassifier", y_multiclass),
        "lightgbm regression": lambda: build_lightgbm_case("LGBMRegressor", y_numeric),
        "function": lambda: ModelCase(
            predict_true_probability,
            X,
            y_binary,
            unused_columns=("noise", "age"),
            score_function=lambda rows: stack_binary_probabilities(predict_true_probability(rows)),
        ),
        "function without y": lambda: ModelCase(
            lambda rows: np.where(predict_true_probability(rows) > 0.5, "in", "out"),
            X,
            None,
            score_function=lambda rows: stack_binary_probabilities(
                predict_true_probability(rows) <= 0.5
            ),
        ),
        "built in": lambda: ModelCase(None, X, y_multiclass, unused_columns=()),
    }


def _build_library_cases():
    X, y_numeric = make_table()
    y_binary = y_numeric.gt(0).astype(int)
    y_multiclass = pd.cut(y_numeric, [-99, -1, 1, 99], labels=False)
    X = X.drop(columns="age")
    X_numeric = X[["income", "children", "owner"]].astype(float)
    X_array = X_numeric.to_numpy()

    def build_xgboost_case(y, to_expected_scores, **params):
        import xgboost as xgb

        model = xgb.train({"nthread": 1} | params, xgb.DMatrix(X_numeric, y), 10)

        def predict_margins(rows):
            return model.predict(xgb.DMatrix(rows[list(X_numeric)]), output_margin=True)

        return ModelCase(
            model,
            X_numeric.assign(noise=X.noise),
            None,
            score_function=lambda rows: to_expected_scores(predict_margins(rows)),
        )

    def build_lightgbm_case(y, to_expected_scores, **params):
        import lightgbm as lgb

        model = lgb.train({"verbose": -1, "num_threads": 1} | params, lgb.Dataset(X_numeric, y), 15)
        # The data's columns are in a different order from the model's.
        return ModelCase(
            model,
            X_numeric.iloc[:, ::-1],
            None,
            unused_columns=(),
            score_function=lambda rows: to_expected_scores(model.predict(rows[list(X_numeric)])),
        )

    catboost_options = {
        "iterations": 20,
        "verbose": 0,
        "thread_count": 1,
        "allow_writing_files": False,
    }

    def build_catboost_case(on_array):
        model = importorskip("catboost").CatBoostClassifier(**catboost_options, depth=4)
        if on_array:
            return ModelCase(
                model.fit(X_array, y_multiclass),
                X_numeric,
                y_multiclass,
                unused_columns=(),
                score_function=lambda rows: model.predict_proba(rows.to_numpy()),
            )
        X_train = X.drop(columns="noise")
        return ModelCase(
            model.fit(X_train, y_binary, cat_features=["job"]),
            X,
            y_binary,
            score_function=lambda rows: model.predict_proba(rows[list(X_train)]),
        )

    def build_catboost_train_case():
        cb = importorskip("catboost")
        model = cb.train(
            cb.Pool(X_numeric, y_binary), catboost_options | {"loss_function": "Logloss"}
        )
        return ModelCase(
            model,
            X_numeric,
            y_binary,
            unused_columns=(),
            score_function=lambda rows: model.predict(rows, "Probability"),
        )

    def build_statsmodels_case(use_formula):
        sm = importorskip("statsmodels.api")
        if use_formula:
            model = sm.Logit.from_formula("y ~ income + C(job) * owner", X.assign(y=y_binary)).fit(
                disp=0
            )
            return ModelCase(
                model,
                X,
                None,
                score_function=lambda rows: stack_binary_probabilities(model.predict(rows)),
            )
        model = sm.OLS(y_numeric, sm.add_constant(X_numeric)).fit()
        return ModelCase(
            model,
            X_numeric.iloc[:, ::-1],
            y_numeric,
            unused_columns=(),
            score_function=lambda rows: model.params.const + rows @ model.params[1:],
        )

    def build_polars_case():
        pl = importorskip("polars")
        step = FunctionTransformer(
            lambda rows: rows.with_columns(
                income_per_person=pl.col("income") / (1 + pl.col("children"))
            )
        )
        model = make_pipeline(step, LogisticRegression()).fit(pl.from_pandas(X_numeric), y_binary)
        return ModelCase(
            model,
            X_numeric,
            y_binary,
            unused_columns=(),
            score_function=lambda rows: model.predict_proba(pl.from_pandas(rows)),
        )

    def build_torch_case(y, link):
        nn = importorskip("torch").nn
        network = nn.Sequential(nn.Linear(3, y.nunique() if y is y_multiclass else 1)).double()
        linear = LogisticRegression(max_iter=1000).fit(X_array, y)
        for parameter, coefficients in zip(
            network.parameters(), (linear.coef_, linear.intercept_), strict=True
        ):
            parameter.detach().numpy()[:] = coefficients
        return ModelCase(
            network,
            X_numeric,
            y,
            unused_columns=(),
            score_function=lambda rows: link(linear.decision_function(rows.to_numpy())),
        )

    def build_onnx_case(by_column):
        importorskip("onnxruntime")
        if by_column:
            y = y_multiclass.map(dict(enumerate("abc")))
            X_train = X[["income", "children"]].astype("float32")
            model = LogisticRegression(max_iter=1000).fit(X_train, y)
            return ModelCase(
                build_onnx_classifier(model),
                X,
                y,
                score_function=lambda rows: model.predict_proba(rows[list(X_train)]),
            )
        model = LogisticRegression(max_iter=1000).fit(X_array, y_binary)
        graph = build_onnx_classifier(model)
        return ModelCase(
            graph,
            X_numeric,
            None,
            unused_columns=(),
            score_function=lambda rows: model.predict_proba(rows.to_numpy()),
        )

    def to_binary_probabilities(margins):
        return stack_binary_probabilities(expit(margins))

    to_class_probabilities = partial(softmax, axis=1)
    return {
        "xgboost booster": lambda: build_xgboost_case(
            y_binary, to_binary_probabilities, objective="binary:logistic"
        ),
        "xgboost raw": lambda: build_xgboost_case(
            y_binary, to_binary_probabilities, objective="binary:logitraw"
        ),
        "xgboost softmax": lambda: build_xgboost_case(
            y_multiclass, to_class_probabilities, objective="multi:softmax", num_class=3
        ),
        "gblinear": lambda: build_xgboost_case(
            y_binary, to_binary_probabilities, objective="binary:logistic", booster="gblinear"
        ),
        "lightgbm booster": lambda: build_lightgbm_case(
            y_binary, stack_binary_probabilities, objective="binary"
        ),
        "multiclassova": lambda: build_lightgbm_case(
            y_multiclass, np.array, objective="multiclassova", num_class=3
        ),
        "catboost": lambda: build_catboost_case(on_array=False),
        "catboost on an array": lambda: build_catboost_case(on_array=True),
        "catboost.train": build_catboost_train_case,
        "statsmodels formula": lambda: build_statsmodels_case(use_formula=True),
        "statsmodels regression": lambda: build_statsmodels_case(use_formula=False),
        "polars": build_polars_case,
        "torch": lambda: build_torch_case(y_binary, to_binary_probabilities),
        "torch of three": lambda: build_torch_case(y_multiclass, to_class_probabilities),
        "onnx": lambda: build_onnx_case(by_column=False),
        "onnx by column": lambda: build_onnx_case(by_column=True),
    }


CASE_FACTORIES = _build_core_cases() | _build_library_cases()
CASE_NAMES = list(CASE_FACTORIES)


@cache
def explain_case(case_name):
    """Return a case, its explainer, its first 40 rows and their explanations."""
    case = CASE_FACTORIES[case_name]()
    explainer = xc.Explainer(case.model, discovery=FAST_DISCOVERY, **case.options)
    explainer.fit(case.X, case.y, case.sample_weights)
    rows = case.X[:40]
    return case, explainer, rows, explainer.explain_many(rows)


def get_class_labels(case_name):
    """Return the classes in the order of `compute_expected_scores`, or [None] for a regression."""
    explainer = explain_case(case_name)[1]
    return sorted(explainer.components.predictor.model.output_spec.classes) or [None]


def compute_exact_shapley(score_function, reference, row, weights=None):
    """Return the Shapley values of a one-row frame, from every coalition and reference row."""
    names = list(reference.columns)
    coalitions = list(product([False, True], repeat=len(names)))
    is_present = np.repeat(coalitions, len(reference), axis=0)
    reference_indices = np.tile(np.arange(len(reference)), len(coalitions)) + 1
    source_rows = pd.concat([row, reference], ignore_index=True)
    masked_rows = {
        name: source_rows[name].array.take(reference_indices * ~is_present[:, index])
        for index, name in enumerate(names)
    }
    outputs = score_function(pd.DataFrame(masked_rows)).reshape(len(coalitions), -1)
    means = np.average(outputs, axis=1, weights=weights)
    coalition_values = dict(zip(coalitions, means, strict=True))
    values = dict.fromkeys(names, 0.0)
    for coalition, (index, name) in product(coalitions, enumerate(names)):
        if not coalition[index]:
            size = sum(coalition)
            weight = factorial(size) * factorial(len(names) - size - 1) / factorial(len(names))
            values[name] += weight * (
                coalition_values[(*coalition[:index], True, *coalition[index + 1 :])]
                - coalition_values[coalition]
            )
    return pd.Series(values)


def make_graph(X, y, directed_edges, mark="-->"):
    """Return a graph with exactly `directed_edges`, all trusted."""
    document = xc.discover(X.assign(y=y), "y", refine=False, **FAST_DISCOVERY).to_dict()
    edges = [
        {"source": source, "target": target, "mark": mark, "trusted": True}
        for source, target in directed_edges
    ]
    return xc.CausalGraph.from_dict(document | {"edges": edges})
