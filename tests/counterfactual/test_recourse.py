import gc
import pickle
import weakref
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xai_causal as xc
from tests import zoo
from xai_causal.counterfactual.evaluation import build_plan_evaluator
from xai_causal.counterfactual.recourse import find_recourse
from xai_causal.counterfactual.rows import encode_rows
from xai_causal.counterfactual.scoring import build_scorer
from xai_causal.data.validation import coerce_rows


def get_interventions(change):
    return {edit.column: edit.after for edit in change.edits if not edit.follows}


def find_batch_recourse(explainer, rows, **options):
    return find_recourse(
        explainer.components.recourse_tables,
        explainer.components.settings,
        explainer.components.predictor.conform_rows(rows),
        **options,
    )


def to_probabilities(logit):
    positive = 1 / (1 + np.exp(-np.asarray(logit, dtype=float)))
    return np.column_stack([1 - positive, positive])


def make_integer_table(columns, rows=2000):
    values = np.random.default_rng(0).integers(4, size=(rows, len(columns)))
    return pd.DataFrame(values, columns=list(columns))


@pytest.fixture(scope="module")
def loan_explainer(fit_with_graph):
    rng = np.random.default_rng(0)
    hours = rng.integers(10, 60, 2000)
    income = 1000 * hours + rng.normal(20_000, 5000, 2000)
    X = pd.DataFrame({"hours": hours, "income": income, "debt": rng.uniform(0, 40_000, 2000)})
    return fit_with_graph(
        lambda frame: frame["income"] - frame["debt"], X, [("hours", "income")], threshold=40_000
    )


APPLICANT = {"hours": 30, "income": 50_000.0, "debt": 21_300.0}


def test_counterfactuals_flip_the_prediction_and_respect_constraints(
    titanic_config_explainer, passengers
):
    rows = passengers.head(120)
    constraints = {
        "fixed": "Embarked",
        "directions": {"SibSp": "down"},
        "ranges": {"Fare": (8, 60)},
    }
    changes_by_row = find_batch_recourse(titanic_config_explainer, rows, **constraints)
    assert np.mean(list(map(bool, changes_by_row))) > 0.6
    labels = titanic_config_explainer.model_.predict(rows)
    changed = pd.DataFrame(
        [change.row for changes in changes_by_row for change in changes]
    ).infer_objects()
    assert (
        titanic_config_explainer.model_.predict(changed)
        != np.repeat(labels, list(map(len, changes_by_row)))
    ).all()
    for changes in changes_by_row:
        assert len(changes) <= 3
        for better, worse in combinations(changes, 2):
            assert not get_interventions(better).keys() <= get_interventions(worse).keys()
        for edit in (edit for change in changes for edit in change.edits):
            assert edit.column in ("Pclass", "SibSp", "Parch", "Fare")
            row_count = (passengers[edit.column] == edit.after).sum()
            assert row_count >= 5 or (edit.column == "Fare" and row_count == 0)
            assert edit.column != "SibSp" or edit.after < edit.before
            assert edit.column != "Fare" or 8 <= edit.after <= 60


def test_results_are_independent_of_batching_and_pickling(titanic_config_explainer, passengers):
    rows = passengers.head(12).astype({"SibSp": object})
    rows.loc[3, "SibSp"] = None  # this converts the column to float
    batch_changes = find_batch_recourse(titanic_config_explainer, rows)
    worker = pickle.loads(pickle.dumps(titanic_config_explainer))
    for index, changes in enumerate(batch_changes):
        single_row_changes = worker.recourse(rows.iloc[index])
        assert repr([change.edits for change in single_row_changes]) == repr(
            [change.edits for change in changes]
        )


def test_what_if_reproduces_a_counterfactual(titanic_config_explainer, passengers):
    changes = titanic_config_explainer.recourse(passengers.iloc[24], margin=0, count=5)
    assert any(edit.follows for change in changes for edit in change.edits)
    for change in changes:
        repeated = titanic_config_explainer.what_if(passengers.iloc[24], get_interventions(change))
        assert repeated.edits == change.edits
        assert (repeated.prediction, repeated.score) == (change.prediction, change.score)


@pytest.mark.parametrize("seed", range(3))
def test_the_smallest_changes_match_enumeration(fit_with_graph, seed):
    weights = np.random.default_rng(seed).normal(size=5)

    def compute_logit(values):
        values = np.asarray(values, dtype=float) - 1.5
        return values @ weights + 0.5 * values[..., 0] * values[..., 1] - 2

    X = make_integer_table("abcde")
    grid = np.array(list(product(range(4), repeat=5)))
    changes_by_row = find_batch_recourse(
        fit_with_graph(lambda frame: to_probabilities(compute_logit(frame)), X),
        X.head(60),
        margin=0,
    )
    is_smallest = []
    for row, changes in zip(X.to_numpy(), changes_by_row, strict=False):
        flipping_rows = grid[(compute_logit(grid) > 0) != (compute_logit(row) > 0)]
        step_count = sum(abs(edit.after - edit.before) for edit in changes[0].edits)
        is_smallest.append(step_count == np.abs(flipping_rows - row).sum(axis=1).min())
        for change in changes:
            new_values = change.row.to_numpy(dtype=int)
            for index in np.flatnonzero(new_values != row):
                nearer = new_values.copy()
                nearer[index] += np.sign(row[index] - new_values[index])
                assert (compute_logit(nearer) > 0) == (compute_logit(row) > 0)
    # The search is not exhaustive: two changes that help only together may be missed.
    assert np.mean(is_smallest) >= 0.9


def test_label_only_model_needs_three_changes(fit_with_graph):
    X = make_integer_table("abcdefgh")
    explainer = fit_with_graph(
        lambda frame: np.where((frame[list("bdg")] >= 2).all(axis=1), "yes", "no"), X
    )
    (change,) = explainer.recourse(dict.fromkeys(X, 0), margin=0)
    assert get_interventions(change) == {"b": 2, "d": 2, "g": 2}
    assert explainer.recourse(dict.fromkeys(X, 0), max_columns=2) == []


def test_search_finds_the_relevant_columns_of_a_wide_table():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 120))).add_prefix("x")
    explainer = xc.Explainer(
        lambda frame: frame["x7"].clip(upper=1) + frame["x111"].clip(upper=1),
        threshold=1.5,
        discovery={"refine": False, "bootstrap": 0},
    ).fit(X)
    (change,) = explainer.recourse(dict.fromkeys(X, 0.0))
    assert get_interventions(change).keys() == {"x7", "x111"}


def test_numbers_are_round_and_near_the_boundary(loan_explainer):
    interventions = {
        name: value
        for change in loan_explainer.recourse(APPLICANT)
        for name, value in get_interventions(change).items()
    }
    assert 61_300 <= interventions["income"] <= 63_500 and interventions["income"] % 100 == 0
    assert 8000 <= interventions["debt"] <= 10_000 and interventions["debt"] % 100 == 0
    assert 41 <= interventions["hours"] <= 45  # the model reads only its effect


def test_constraints_apply_to_side_effects(loan_explainer):
    assert loan_explainer.recourse(APPLICANT, fixed=["debt", "income"]) == []
    assert loan_explainer.recourse(APPLICANT, fixed="debt", directions={"income": "down"}) == []
    assert loan_explainer.recourse(APPLICANT, fixed="debt", ranges={"income": (0, 60_000)}) == []
    (change,) = loan_explainer.recourse(
        APPLICANT, fixed=["debt", "hours"], ranges={"income": (0, 61_300)}
    )
    assert get_interventions(change) == {"income": 61_300}


def test_actionable_counterfactuals_take_precedence(loan_explainer):
    (advice,) = loan_explainer.recourse(APPLICANT, actionable="debt")
    assert advice.advice and get_interventions(advice).keys() == {"debt"}
    contrasts = loan_explainer.recourse(APPLICANT, actionable="debt", directions={"debt": "up"})
    assert contrasts and not any(change.advice for change in contrasts)
    assert not any(change.advice for change in loan_explainer.recourse(APPLICANT))


def test_a_value_is_reached_from_either_side(loan_explainer):
    assert all(
        50_000 <= change.score < 53_000
        for change in loan_explainer.recourse(APPLICANT, to="50000", count=2)
    )
    lower = loan_explainer.recourse(APPLICANT, to=20_000)
    assert lower and all(17_000 < change.score <= 20_000 for change in lower)
    assert loan_explainer.recourse(APPLICANT, to=1e9) == []
    for satisfied_target in (28_700, "below"):
        assert [
            change.edits for change in loan_explainer.recourse(APPLICANT, to=satisfied_target)
        ] == [()]


def test_multiclass_target_is_reached(fit_with_graph):
    def predict_outputs(frame):
        odds = np.exp(frame.to_numpy(dtype=float) + np.array([0.2, 0.1, 0]))
        return odds / odds.sum(axis=1, keepdims=True)

    explainer, row = (
        fit_with_graph(predict_outputs, make_integer_table("abc")),
        {"a": 2, "b": 1, "c": 0},
    )
    assert explainer.recourse(row)[0].prediction == 1
    best = explainer.recourse(row, to="2")[0]
    assert (get_interventions(best), best.prediction, best.scored) == ({"c": 3}, 2, 2)
    assert best.score == pytest.approx(predict_outputs(pd.DataFrame([best.row]))[0, 2])


class InconsistentClassifier(LogisticRegression):
    """A classifier whose labels disagree with its probabilities."""

    def predict(self, X):
        return super().predict(X) * (X["b"] > 0).to_numpy()


@pytest.mark.parametrize(
    "model",
    [FixedThresholdClassifier(LogisticRegression(), threshold=0.8), InconsistentClassifier()],
)
def test_success_is_decided_by_the_predicted_label(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    y = (X["a"] + rng.normal(size=400) > 0).astype(int).rename("y")
    changes_by_row = find_batch_recourse(xc.Explainer(model.fit(X, y)).fit(X, y), X.head(20))
    for label, changes in zip(model.predict(X), changes_by_row, strict=False):
        assert changes
        assert (
            model.predict(pd.DataFrame([change.row for change in changes]).astype(float)) != label
        ).all()


def test_protected_unknown_and_unseen_pairs_are_never_proposed(fit_with_graph):
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], 600)
    role = np.where(rng.random(600) < 0.5, np.where(sex == "f", "wife", "husband"), "single")
    X = pd.DataFrame({"sex": sex, "role": role, "job": rng.choice(["?", "clerk", None], 600)})

    def predict_outputs(frame):
        return (
            (frame["role"] == "husband") | (frame["sex"] == "m") | (frame["job"] != "clerk")
        ).astype(int)

    row = {"sex": "f", "role": "single", "job": "clerk"}
    assert fit_with_graph(predict_outputs, X, protected="sex").recourse(row) == []
    assert [
        get_interventions(change) for change in fit_with_graph(predict_outputs, X).recourse(row)
    ] == [{"sex": "m"}]


def test_model_receives_its_training_dtypes(fit_with_graph):
    rng = np.random.default_rng(0)
    size = rng.integers(3, size=300)
    X = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(size, ["small", "medium", "large"], ordered=True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), "D"),
            "weight": (size + rng.random(300)).astype("float32"),
            "count": pd.array(rng.integers(9, size=300), dtype="Int64"),
            "member": rng.random(300) < 0.5,
        }
    )

    def predict_outputs(frame):
        assert frame.dtypes.equals(X.dtypes)
        parts = [
            frame["weight"],
            frame["day"].dt.month / 4,
            frame["count"] / 4,
            2 * frame["member"],
        ]
        return sum(part.astype(float) for part in parts)

    explainer = fit_with_graph(predict_outputs, X, [("size", "weight"), ("member", "day")])
    constraints = {"directions": {"size": "up"}, "ranges": {"day": ("2024-03-01", "2024-09-30")}}
    edits = [
        edit
        for changes in find_batch_recourse(explainer, X.head(40), count=5, **constraints)
        for change in changes
        for edit in change.edits
    ]
    assert {edit.column for edit in edits} == set(X)
    assert all("2024-03-01" <= edit.after <= "2024-09-30" for edit in edits if edit.column == "day")
    assert all(
        edit.before != "large" and edit.after != "small" for edit in edits if edit.column == "size"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixd": ["Sex"]}, "Did you mean 'fixed'"),
        ({"rows": 1}, "Unknown setting 'rows'"),
        ({"fixed": ["Far"]}, "Did you mean 'Fare'"),
        ({"count": 0}, "count"),
        ({"to": "maybe"}, "Unknown class"),
        ({"directions": {"Fare": "left"}}, "'up' or 'down'"),
        ({"directions": {"Embarked": "up"}}, "no order"),
        ({"ranges": {"Fare": (9, 1)}}, "from 9 to 1"),
        ({"ranges": {"Fare": ("a", 1)}}, "needs a number"),
    ],
)
def test_invalid_option_is_named_in_the_error(
    titanic_config_explainer, passengers, options, message
):
    with pytest.raises(xc.XaiCausalError, match=message):
        titanic_config_explainer.recourse(passengers.iloc[0], **options)


def test_a_value_to_reach_must_be_a_number(loan_explainer):
    with pytest.raises(xc.XaiCausalError, match="must be a number"):
        loan_explainer.recourse(APPLICANT, to="more")


def test_recourse_tables_do_not_leak_the_explainer(fit_with_graph):
    X = make_integer_table("ab", 100)
    explainer = fit_with_graph(lambda frame: frame["a"] + 0.5 * frame["b"], X, [("a", "b")])
    assert explainer.recourse(X.iloc[0])
    components = weakref.ref(explainer.components)
    del explainer
    gc.collect()
    assert components() is None


@pytest.mark.parametrize("name", zoo.CASE_NAMES)
def test_scorer_matches_the_model(name):
    _, explainer, rows, _ = zoo.explain_case(name)
    components = explainer.components
    model = components.counterfactual_model
    frame = components.predictor.conform_rows(coerce_rows(rows, components.space.all_columns))
    encoded_rows = encode_rows(model, frame)
    row_indices = np.arange(len(rows))
    original = encoded_rows.original_values
    is_usable = np.array([column.is_usable for column in components.space.schema.values()])
    is_swapped = is_usable & (np.random.default_rng(0).random(original.shape) < 0.4)
    training_values = encode_rows(model, components.sample.data[: len(rows)]).original_values
    modified = np.where(is_swapped, training_values, original)
    encodings = components.recourse_tables.feature_encodings
    scorer = build_scorer(encoded_rows, components.predictor, encodings)
    for outputs, values in (
        (scorer.original_outputs, original),
        (scorer.predict_outputs(row_indices, modified), modified),
    ):
        expected = components.predictor.model(encoded_rows.build_frame(row_indices, values))
        assert outputs == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_only_a_row_that_the_parsed_model_scores_wrongly_is_searched_again(monkeypatch):
    """The preprocessing is affine on the training rows, and clips an age of 200."""
    X = make_integer_table(["a", "b"]).assign(age=np.arange(2000) % 30)
    y = X["a"] + X["b"] + 0.01 * X["age"]
    clipper = FunctionTransformer(lambda frame: frame.clip(upper=29))
    model = make_pipeline(clipper, LinearRegression()).fit(X, y)
    explainer = xc.Explainer(model, threshold=3.5, fixed=["age"]).fit(X, y)
    rows = pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, 0], "age": [0, 200, 2]})
    searches = []

    def record_search(tables, batch_rows, grid, encodings):
        searches.append((batch_rows.frame["age"].tolist(), encodings is not None))
        return build_plan_evaluator(tables, batch_rows, grid, encodings)

    monkeypatch.setattr("xai_causal.counterfactual.recourse.build_plan_evaluator", record_search)
    changes_by_row = find_batch_recourse(explainer, rows, margin=0)

    assert searches == [([0, 200, 2], True), ([200], False)]
    best_rows = pd.DataFrame([changes[0].row for changes in changes_by_row])
    assert (best_rows["a"] + best_rows["b"]).tolist() == [4, 4, 4]
