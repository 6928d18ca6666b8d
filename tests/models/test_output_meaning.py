"""A prediction is the one that the model means, or `fit` raises an error that names the cause."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xai_causal as xc
from tests import zoo
from xai_causal.data.schema import infer_outcome_column
from xai_causal.fitting.fit_input import FitInput
from xai_causal.fitting.model_setup import build_model_wrapper
from xai_causal.fitting.outcomes import convert_to_model_labels
from xai_causal.models.agreement import check_class_order, find_target_transform
from xai_causal.models.decision import infer_decision_rule
from xai_causal.models.loading import load_booster
from xai_causal.settings import Settings, parse_dataclass

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["income", "debt"])
LATENT = (2 * X.income - X.debt + rng.logistic(size=400)).rename("y")
IS_DEFAULT = LATENT < 0
STATUS = IS_DEFAULT.map({True: "default", False: "paid"})
GRADE = pd.cut(LATENT, [-99, -1, 1, 99], labels=["low", "medium", "high"])
PRICE = np.exp(12 + 0.2 * LATENT)
VISITS = pd.Series(rng.poisson(np.exp(1 + 0.6 * X.income)), name="y")
CLASSIFIERS = [name for name in zoo.CASE_NAMES if "regression" not in name and name != "built in"]


def fit_explainer(model, y, X=X, **options):
    return xc.Explainer(model, discovery=zoo.FAST_DISCOVERY | {"refine": False}, **options).fit(
        X, y
    )


def predict_labels(model, X, y, **options):
    """Run the steps of `fit` that interpret the model, without discovery and attribution."""
    settings = parse_dataclass(Settings, options)
    fit_input = FitInput.from_data(model, X, y, None, settings.output)
    target = infer_outcome_column(fit_input.y, settings.get_kind_overrides("y").get("y"))
    wrapper = build_model_wrapper(
        model, fit_input.frame, fit_input, target, settings, check_target=True
    )
    convert_to_model_labels(fit_input.y, wrapper)
    outputs = wrapper(fit_input.frame)
    decision = infer_decision_rule(wrapper, fit_input.frame, outputs, settings.threshold)
    return [
        decision.class_labels[index]
        for index in decision.predict_class_indices(wrapper, fit_input.frame, outputs)
    ]


@cache
def get_class_indices(name):
    """Return a zoo case, its labels, and the class index of each prediction and target."""
    case = zoo.CASE_FACTORIES[name]()
    scores = zoo.compute_expected_scores(case, case.model, case.X)
    if case.y is None:
        labels = ["in", "out"] if name == "function without y" else list(range(scores.shape[1]))
        target = predicted = scores.argmax(axis=1)
        return case, labels, predicted, target
    y = case.y[case.options["output"]] if "output" in case.options else case.y
    labels, target = np.unique(y, return_inverse=True)
    predicted = scores.argmax(axis=1)
    if name == "user threshold":
        predicted = (scores[:, 1] >= 0.25).astype(int)
    elif "threshold" in name:
        predicted = np.searchsorted(labels, case.model.predict(case.X))
    return case, labels.tolist(), predicted, target


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_prediction_matches_the_model_for_every_target_dtype(name):
    case, model_labels, predicted, target = get_class_indices(name)
    # Their sorted order differs from the order of the model's outputs.
    text_labels = ["paid", "default"] if len(model_labels) == 2 else ["low", "medium", "high"]
    encodings = [(model_labels, None), (text_labels, None)]
    for labels in (model_labels, text_labels):
        encodings += [
            (labels, pd.CategoricalDtype(order, ordered=is_ordered))
            for order in (labels, labels[::-1])
            for is_ordered in (False, True)
        ]
    if len(model_labels) == 2:
        encodings.append(([False, True], None))
    for labels, dtype in encodings:
        y = pd.Series([labels[index] for index in target], dtype=dtype, name="y")
        expected = [labels[index] for index in predicted]
        y = pd.DataFrame({"owner": y, "level": y}) if "output" in case.options else y
        options = case.options
        if "positive" in options:
            options = options | {"positive": labels[0]}
        try:
            actual = predict_labels(case.model, case.X, y, **options)
        except xc.XaiCausalError as error:
            assert "class" in str(error)
            assert (labels, dtype) != (model_labels, None)
            if labels != model_labels and model_labels != list(range(len(labels))):
                continue  # the model has labels of its own, and y has others
            actual = predict_labels(case.model, case.X, y, **options, classes=labels)
        assert actual == expected, (labels, dtype)


def predict_default(rows):
    return expit(rows.debt - 2 * rows.income)


def test_classes_resolves_an_inverted_score_and_is_saved(tmp_path):
    with pytest.raises(xc.XaiCausalError, match=r"classes=\['paid', 'default'\]"):
        fit_explainer(predict_default, STATUS)
    (tmp_path / "config.toml").write_text('classes = ["paid", "default"]\ndiscovery.bootstrap = 0')
    explainer = xc.Explainer.from_config(tmp_path / "config.toml", predict_default).fit(X, STATUS)
    explainer.save(tmp_path / "saved.xai")
    loaded = xc.Explainer.load(tmp_path / "saved.xai", predict_default)
    explanation = loaded.explain({"income": -2, "debt": 0})
    assert (explanation.prediction, explanation.score) == ("default", pytest.approx(expit(4)))
    assert loaded.classes == ("paid", "default")


@pytest.mark.parametrize(
    "options", [{"positive": "default"}, {"classes": ["paid", "default"], "positive": "paid"}]
)
def test_positive_keeps_the_meaning_of_a_single_score(options):
    expected = np.where(predict_default(X) > 0.5, "default", "paid").tolist()
    assert predict_labels(predict_default, X, STATUS, **options) == expected


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["paid", "default"], "must match the model's own classes"),
        (["paid", "paid"], "all distinct"),
    ],
)
def test_invalid_classes_raise(classes, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        fit_explainer(LogisticRegression().fit(X, STATUS), STATUS, classes=classes)


@pytest.mark.parametrize("class_count", [2, 3, 10])
def test_uninformative_scores_pass_the_class_order_check(class_count):
    rng = np.random.default_rng(1)
    for row_count in (30, 300, 3000) * 10:
        scores = rng.random((row_count, class_count))
        codes = rng.integers(class_count, size=row_count)
        assert check_class_order(scores, codes, range(class_count)) is None


@pytest.mark.parametrize(
    ("y", "transform"),
    [(PRICE, np.log), (PRICE, np.log10), (PRICE, np.log2), (PRICE, np.sqrt), (VISITS, np.log1p)],
)
def test_a_transformed_target_is_named(y, transform):
    model = LinearRegression().fit(X, transform(y))
    for scale in [None] if transform is np.log else [None, "log"]:
        with pytest.raises(xc.XaiCausalError, match=rf"fit {transform.__name__}\(y\) far better"):
            fit_explainer(model, y, scale=scale)


def test_poor_regressions_have_no_transform():
    zero_inflated = VISITS * (VISITS > 6)
    for y in (PRICE.to_numpy(), VISITS.to_numpy(float), zero_inflated.to_numpy(float)):
        fitted = LinearRegression().fit(X, y).predict(X)
        for outputs in (fitted, fitted[::-1], 0.7 * fitted, np.full(len(y), np.median(y))):
            assert find_target_transform(outputs, y) is None


def test_a_standardized_target_raises_unless_the_scale_is_explicit():
    model = LinearRegression().fit(X, (PRICE - PRICE.mean()) / PRICE.std())
    with pytest.raises(xc.XaiCausalError, match="other units"):
        fit_explainer(model, PRICE)
    explanation = fit_explainer(model, PRICE, scale="value").explain(X.iloc[0])
    assert explanation.prediction == pytest.approx(model.predict(X)[0])


@pytest.mark.parametrize("y", [IS_DEFAULT, STATUS, STATUS.astype("category")])
def test_a_binomial_formula_predicts_its_first_level(y):
    sm = pytest.importorskip("statsmodels.api")
    model = sm.GLM.from_formula("y ~ income + debt", X.assign(y=y), family=sm.families.Binomial())
    first, second = sorted(y.unique())
    results = model.fit()
    assert (
        predict_labels(results, X, y) == np.where(results.predict(X) > 0.5, first, second).tolist()
    )


@pytest.mark.parametrize("y", [GRADE, GRADE.astype(str), GRADE.cat.codes * 5])
def test_statsmodels_declares_its_class_order(y):
    sm = pytest.importorskip("statsmodels.api")
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    models = [sm.MNLogit(y, sm.add_constant(X))]
    if y.dtype != "str":
        models.append(OrderedModel(y, X, distr="logit"))
    for model in models:
        results = model.fit(method="bfgs", disp=False)
        labels = pd.Categorical(y).categories[np.asarray(results.predict()).argmax(axis=1)]
        assert predict_labels(results, X, y) == labels.tolist()


@pytest.mark.parametrize("parameter", ["offset", "exposure"])
def test_an_offset_or_exposure_raises(parameter):
    sm = pytest.importorskip("statsmodels.api")
    model = sm.GLM(VISITS, X, family=sm.families.Poisson(), **{parameter: 1 + X.debt.abs()})
    with pytest.raises(xc.XaiCausalError, match=f"fitted with {parameter}="):
        fit_explainer(model.fit(), VISITS)


def test_an_xgboost_custom_objective_returns_margins():
    xgboost = pytest.importorskip("xgboost")

    def compute_gradients(margins, matrix):
        probabilities = expit(margins)
        return probabilities - matrix.get_label(), probabilities * (1 - probabilities)

    matrix = xgboost.DMatrix(X, IS_DEFAULT)
    booster = xgboost.train({"nthread": 1}, matrix, 10, obj=compute_gradients)
    with pytest.raises(xc.XaiCausalError, match='task="classification"'):
        fit_explainer(booster, IS_DEFAULT)
    expected = (booster.predict(matrix) > 0).tolist()
    assert predict_labels(booster, X, IS_DEFAULT, task="classification") == expected
    with pytest.raises(xc.XaiCausalError, match=r"threshold=0\.5"):
        fit_explainer(xgboost.train({"nthread": 1}, matrix, 10), IS_DEFAULT, task="classification")


def test_the_xgboost_missing_sentinel_is_missing():
    xgboost = pytest.importorskip("xgboost")
    rows = X.assign(income=X.income.mask(X.index % 4 == 0, -999))
    model = xgboost.XGBRegressor(n_estimators=5, missing=-999, n_jobs=1).fit(rows, LATENT)
    explainer = fit_explainer(model, LATENT, rows)
    explanation = explainer.explain(rows.iloc[0])
    assert explanation.score == pytest.approx(model.predict(rows)[0])
    assert "999" not in str(explanation)
    assert explainer.schema_["income"].low > -999


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    "library_name", ["linear", "pipeline", "forest", "sgd", "xgboost", "lightgbm", "catboost"]
)
def test_a_refitted_model_raises(library_name, as_function):
    factories = {
        "linear": LinearRegression,
        "pipeline": lambda: make_pipeline(StandardScaler(), LinearRegression()),
        "forest": lambda: RandomForestRegressor(3, max_depth=3, random_state=0),
        "sgd": lambda: SGDRegressor(random_state=0),
        "xgboost": lambda: pytest.importorskip("xgboost").XGBRegressor(n_estimators=3, n_jobs=1),
        "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMRegressor(
            n_estimators=3, verbose=-1, n_jobs=1
        ),
        "catboost": lambda: pytest.importorskip("catboost").CatBoostRegressor(
            3, verbose=0, thread_count=1, allow_writing_files=False
        ),
    }
    model = factories[library_name]().fit(X, LATENT)
    source = (lambda rows: model.predict(rows)) if as_function else model
    explainer = fit_explainer(source, None, task="regression")
    model.fit(X, LATENT)  # the same outputs are no error
    assert explainer.explain(X.iloc[0]).score == pytest.approx(model.predict(X)[0])
    getattr(model, "partial_fit", model.fit)(X, LATENT + 50)
    with pytest.raises(xc.XaiCausalError, match="refitted"):
        explainer.explain(X.iloc[0])


def test_an_unchanged_model_is_not_called_by_the_refit_check(monkeypatch):
    model = fit_explainer(LinearRegression().fit(X, LATENT), LATENT).components.predictor.model
    copy = pickle.loads(pickle.dumps(model))
    copy.check_unchanged()
    calls = []
    monkeypatch.setattr(LinearRegression, "predict", calls.append)
    model.check_unchanged()
    copy.check_unchanged()
    assert not calls


def test_a_reference_mask_is_aligned_by_index():
    mask = X.income > 1
    explainer = xc.Explainer(lambda rows: rows.income, discovery=zoo.FAST_DISCOVERY)
    explainer.fit(X, reference=mask.sample(frac=1, random_state=0))
    assert explainer.explain(X.iloc[0]).baseline == pytest.approx(X.income[mask].mean())


@pytest.mark.parametrize("suffix", [".txt", ".json", ".ubj", ".cbm"])
def test_native_booster_files_load(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    y = IS_DEFAULT.astype(int)
    if suffix == ".txt":
        model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
        model.fit(X, y).booster_.save_model(path)
    elif suffix == ".cbm":
        options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        model = pytest.importorskip("catboost").CatBoostClassifier(5, **options)
        model.fit(X, y).save_model(str(path))
    else:
        model = pytest.importorskip("xgboost").XGBClassifier(early_stopping_rounds=20, n_jobs=1)
        model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False).save_model(path)
    assert predict_labels(load_booster(path), X, y) == model.predict(X).tolist()
    path.write_text("not a model")
    with pytest.raises(xc.XaiCausalError, match="Cannot load"):
        load_booster(path)
