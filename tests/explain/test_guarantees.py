"""The guarantees of docs/method.md, for every kind of model."""

import json
import pickle
import re
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xai_causal as xc
from tests import zoo
from xai_causal.rendering.layouts import build_view_model

for_each_model = pytest.mark.parametrize("name", zoo.CASE_NAMES)


@for_each_model
def test_the_verdict_is_the_models_decision(name):
    case, explainer, rows, explanations = zoo.explain_case(name)
    model, classes = explainer.model_, np.array(zoo.get_class_labels(name))
    scores = zoo.compute_expected_scores(case, model, rows)
    if "regression" in name:
        values = np.exp(scores) if "log" in name else scores
        assert [explanation.prediction for explanation in explanations] == pytest.approx(
            values[:, 0]
        )
        expected = np.where(
            scores[:, 0] >= zoo.compute_expected_scores(case, model, case.X).mean(),
            "above",
            "below",
        )
    else:
        if name == "user threshold":
            expected = np.where(scores[:, 1] >= 0.25, "yes", "no")
        elif "threshold" in name:
            expected = model.predict(rows)
        else:
            expected = classes[scores.argmax(axis=1)]
        assert [explanation.prediction for explanation in explanations] == list(expected)
    assert [explanation.verdict for explanation in explanations] == list(expected)
    assert len(set(expected)) > 1


@pytest.mark.parametrize("name", ["ties", "ties of three"])
def test_the_tie_cases_contain_tied_scores(name):
    assert any(explanation.score == 0.5 for explanation in zoo.explain_case(name)[3])


def test_the_threshold_is_the_models_own():
    case, _, _, explanations = zoo.explain_case("tuned threshold")
    assert explanations[0].threshold == case.model.best_threshold_ != 0.5
    assert zoo.explain_case("fixed threshold")[3][0].threshold == pytest.approx(0.2)


@for_each_model
def test_the_reasons_add_up(name):
    case, explainer, _, explanations = zoo.explain_case(name)
    for explanation in explanations:
        assert explanation.baseline + explanation.reasons["direct"].sum() == pytest.approx(
            explanation.score, abs=1e-9
        )
    scores = zoo.compute_expected_scores(case, explainer.model_, case.X)
    for row_index, explanation in enumerate(explanations):
        class_scores = scores[:, zoo.get_class_labels(name).index(explanation.scored)]
        assert explanation.score == pytest.approx(class_scores[row_index], abs=1e-6)
        assert explanation.baseline == pytest.approx(
            np.average(class_scores, weights=case.sample_weights), abs=1e-6
        )


ZOO_ROWS = st.fixed_dictionaries(
    {
        "age": st.none() | st.floats(-50, 200),
        "job": st.sampled_from(["clerk", "farmer", "None", "pilot"]),
        "income": st.floats(-1000, 1000, width=32),
        "children": st.integers(0, 30),
        "owner": st.booleans(),
        "noise": st.floats(-10, 10),
    }
)


@pytest.mark.parametrize(
    "name",
    ["forest pipeline", "three classes", "linear regression", "log-odds", "function", "built in"],
)
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(rows=st.lists(ZOO_ROWS, min_size=1, max_size=3))
def test_shapley_values_add_up_to_the_score_of_any_row(name, rows):
    case, explainer, _, _ = zoo.explain_case(name)
    frame = pd.DataFrame(rows).astype(case.X.dtypes)
    expected_scores = zoo.compute_expected_scores(case, explainer.model_, frame)
    for explanation, row_scores in zip(explainer.explain_many(frame), expected_scores, strict=True):
        total = explanation.baseline + explanation.reasons["direct"].sum()
        assert total == pytest.approx(explanation.score, abs=1e-8)
        expected = row_scores[zoo.get_class_labels(name).index(explanation.scored)]
        if np.isfinite(expected) and not (name == "log-odds" and abs(expected) > 15):
            assert total == pytest.approx(expected, abs=1e-5)


@for_each_model
def test_an_ignored_column_has_zero_attribution(name):
    case, _, _, explanations = zoo.explain_case(name)
    for explanation in explanations:
        assert (explanation.reasons.loc[list(case.unused_columns), "direct"] == 0).all()
        assert not set(case.unused_columns) & {code.column for code in explanation.reason_codes}


def test_a_column_outside_the_graph_gets_its_share():
    X, y = zoo.make_table()
    X["name"] = [f"{'Dr' if i % 4 == 0 else 'Mx'} Number {i}" for i in range(len(X))]

    def model(frame):
        return 10.0 * frame.name.str.startswith("Dr").to_numpy() + frame.children.to_numpy()

    explainer = xc.Explainer(model, discovery=zoo.FAST_DISCOVERY).fit(X, y)
    assert explainer.left_out_ == {"name": "text"}
    reason = explainer.explain(X.iloc[0]).reasons.loc["name"]
    assert abs(reason["direct"] - 7.5) <= 2 * reason["error"] < 1.5


def assert_json_equal(actual, expected):
    if isinstance(actual, dict):
        assert list(actual) == list(expected)
        assert_json_equal(list(actual.values()), list(expected.values()))
    elif isinstance(actual, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_json_equal(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-9)
    else:
        assert actual == expected


@for_each_model
def test_a_row_has_one_explanation_alone_in_a_batch_and_after_loading(name, tmp_path):
    _, explainer, rows, explanations = zoo.explain_case(name)
    explainer.save(tmp_path / "saved.xai")
    loaded = xc.Explainer.load(tmp_path / "saved.xai", explainer.model_)
    if isinstance(rows, np.ndarray):
        single_row_results = [explainer.explain(row) for row in rows[:4]]
    else:
        row_variants = [
            rows.iloc[0],
            rows.iloc[1].to_dict(),
            rows.iloc[[2], ::-1],
            rows.iloc[3][::-1],
        ]
        single_row_results = [explainer.explain(row) for row in row_variants]
    reversed_results = explainer.explain_many(rows[::-1])[::-1]
    for other_results in (
        single_row_results,
        reversed_results,
        loaded.explain_many(rows),
        pickle.loads(pickle.dumps(explanations)),
    ):
        for explanation, other in zip(explanations, other_results, strict=False):
            assert other.to_text() == explanation.to_text()
            assert_json_equal(
                json.loads(json.dumps(other.to_dict(), allow_nan=False)), explanation.to_dict()
            )


def test_the_model_sees_only_its_own_columns_dtypes_and_values(tmp_path):
    X, y = zoo.make_table()
    days = pd.date_range("2020-01-01", periods=50).repeat(6)
    X = X.assign(
        job=X.job.astype("category"),
        children=X.children.astype("Int16").mask(X.index % 9 == 0),
        town=pd.Series(["Ely", "Ayr", None] * 100, dtype=object),
        day=days,
        moment=days.tz_localize("Asia/Tokyo"),
        date_text=days.strftime("%Y-%m-%d"),
        date=days.date,
        wait=days - days[0],
    )
    calls = []

    def model(frame):
        calls.append(frame.copy())
        return frame.income.to_numpy(dtype=float) + frame.day.dt.day + frame.owner

    explainer = xc.Explainer(model, scale="value", discovery=zoo.FAST_DISCOVERY).fit(X, y)
    explainer.save(tmp_path / "saved.xai")
    for candidate in (explainer, xc.Explainer.load(tmp_path / "saved.xai", model)):
        explanations = candidate.explain_many(X.iloc[:3, ::-1].assign(extra=1))
        as_json = json.loads(json.dumps(explanations[2].reasons["value"].to_dict()))
        assert candidate.explain(as_json).to_text() == explanations[2].to_text()
    for frame in calls:
        pd.testing.assert_series_equal(frame.dtypes, X.dtypes)
        for name in X:
            assert frame[name].isin(X[name]).all() or frame[name].dropna().isin(X[name]).all()


def parse_figures(text, pattern):
    """Return each number that `pattern` captures, with the step of its last digit."""
    return [
        (float(x.replace(",", "")), 10.0 ** -len(x.partition(".")[2]))
        for x in re.findall(pattern, text, re.M)
    ]


@for_each_model
def test_printed_figures_match_the_explanation(name):
    for explanation in zoo.explain_case(name)[3]:
        unit, text = explanation.to_dict()["scale"], explanation.to_text()
        scale = 100 if unit == "probability" else 1
        view_model = build_view_model(explanation, "standard", None)
        weights = [explanation.arguments[index].weight for index in view_model.argument_numbers]
        weights += [explanation.score - explanation.baseline - sum(weights)] * bool(view_model.rest)
        printed = parse_figures(text, r"\S  +([+-]?[\d.,]*\d)%?$")
        weights = 100 * np.expm1(weights) if unit == "log" else weights
        assert len(printed) == len(weights)
        for (figure, step), weight in zip(printed, weights, strict=True):
            assert figure == pytest.approx(scale * weight, abs=1.01 * step * (1 + (unit == "log")))
        if not (explanation.context.outputs_labels_only or "log" in unit):
            opening = parse_figures(
                " ".join(text.split()), r"(?:predicts|at|against|of) [<>]?(-?\d[\d,]*(?:\.\d+)?)"
            )
            (score, step), (baseline, _) = opening[:1] * 2 if "about the" in text else opening[:2]
            assert (score, baseline) == pytest.approx(
                (scale * explanation.score, scale * explanation.baseline), abs=step
            )
            bounded = re.search("[<>]", text)  # such as >99.9%
            assert baseline + sum(x for x, _ in printed) == pytest.approx(
                score, abs=1.01 * step if bounded else 1e-6
            )
        evidence_row_counts = [
            argument.evidence.rows for argument in explanation.arguments if argument.evidence
        ]
        assert all(
            rows in evidence_row_counts for rows, _ in parse_figures(text, r"In (\d+) similar")
        )


@for_each_model
def test_only_clear_effects_are_reasons(name):
    for explanation in zoo.explain_case(name)[3]:
        codes = [code.column for code in explanation.reason_codes]
        assert (
            explanation.reasons.direct[codes].abs() > 2 * explanation.reasons.error[codes]
        ).all()
        for index in build_view_model(explanation, "standard", None).argument_numbers:
            assert abs(explanation.arguments[index].weight) > 2 * explanation.arguments[index].error


@for_each_model
def test_the_arguments_add_up_and_rest_on_edges_or_interactions(name):
    _, explainer, _, explanations = zoo.explain_case(name)
    graph = nx.Graph(explainer.graph_.to_networkx())
    graph.remove_node(explainer.graph_.target)
    for explanation in explanations:
        assert sum(argument.weight for argument in explanation.arguments) == pytest.approx(
            explanation.score - explanation.baseline
        )
        assert sorted(
            name for argument in explanation.arguments for name in argument.facts
        ) == sorted(explanation.reasons.index)
        measured = [
            {interaction.first, interaction.second} for interaction in explanation.interactions
        ]
        for argument in explanation.arguments:
            assert argument.weight == pytest.approx(
                explanation.reasons.direct[list(argument.facts)].sum()
            )
            if len(argument.facts) > 1:
                assert nx.is_connected(nx.power(graph, 2).subgraph(argument.facts))
            for kind, fact, against, _ in argument.exceptions:
                assert (
                    graph.has_edge(fact, against)
                    if kind == "at_odds"
                    else {fact, against} in measured
                )


@for_each_model
def test_the_debate_is_short_and_each_move_flips_the_claim(name):
    for explanation in zoo.explain_case(name)[3]:
        moves = explanation.debate.moves
        assert len(moves) <= 6
        assert moves[-1].claim == explanation.verdict
        for before, after in pairwise(moves):
            assert (before.claim == explanation.verdict) != (after.claim == explanation.verdict)
            assert set(before.facts) <= set(after.facts)
