"""The argumentation framework and the debate, compared with definitions and enumeration."""

import re

import numpy as np
import pytest

import xai_causal as xc
from tests import zoo
from xai_causal.argumentation import builder
from xai_causal.argumentation.framework import solve_positions


def get_edge_relation(explanation, *names):
    (relation,) = (
        relation
        for relation in explanation.framework.relation_records
        if {relation.source, relation.target} == set(names) and relation.r
    )
    return relation


def test_third_class_supports_one_fare_and_opposes_another(titanic):
    X = titanic.drop(columns="Survived")
    low_fare, high_fare = xc.Explainer().fit(X, titanic["Survived"]).explain_many(X.iloc[[0, 24]])
    support = get_edge_relation(low_fare, "Pclass", "Fare")
    opposition = get_edge_relation(high_fare, "Pclass", "Fare")
    assert (support.kind, support.r) == ("supports", pytest.approx(0.638, abs=5e-4))
    assert (opposition.kind, opposition.r) == ("opposes", pytest.approx(-0.392, abs=5e-4))


def test_strengths_add_up_to_the_score(titanic, titanic_explainer):
    for explanation in titanic_explainer.explain_many(titanic[:10]):
        score = explanation.score
        strengths = explanation.framework.strengths()
        total_effect = strengths[explanation.reasons.index].sum()
        assert explanation.baseline + total_effect == pytest.approx(score)
        assert list(strengths[["Survived=0", "Survived=1"]]) == [1 - score, score]


def enumerate_extensions(arguments, attacks):
    """Return the extensions of each semantics, by checking its definition on every subset."""

    def get_attacked(subset):
        return {target for attacker, target in attacks if attacker in subset}

    def get_defended(subset):
        defeated = get_attacked(subset)
        return set(arguments) - {target for attacker, target in attacks if attacker not in defeated}

    def get_range(subset):
        return subset | get_attacked(subset)

    def select_maximal(subsets, key):
        return {
            subset for subset in subsets if not any(key(subset) < key(other) for other in subsets)
        }

    conflict_free = [frozenset()]
    for argument in arguments:
        attackers = {attacker for attacker, target in attacks if target == argument}
        conflicts = get_attacked({argument}) | attackers
        conflict_free += [
            subset | {argument} for subset in conflict_free if not conflicts & {argument, *subset}
        ]
    complete = {subset for subset in conflict_free if get_defended(subset) == subset}
    return {
        "grounded": {min(complete, key=len)},
        "complete": complete,
        "preferred": select_maximal(complete, set),
        "stable": {subset for subset in complete if get_range(subset) == set(arguments)},
        "semi-stable": select_maximal(complete, get_range),
    }


@pytest.mark.parametrize("case_name", ["function", "three classes", "linear regression"])
@pytest.mark.parametrize("moves", [True, False])
def test_extensions_match_their_definitions_on_the_exported_framework(case_name, moves):
    for explanation in zoo.explain_case(case_name)[3][:5]:
        apx = explanation.framework.to_apx(moves=moves)
        names = dict(re.findall(r'% (\w+): "(.*)"', apx))
        arguments = [names[atom] for atom in re.findall(r"arg\((\w+)\)\.", apx)]
        atom_pairs = re.findall(r"att\((\w+),(\w+)\)\.", apx)
        attacks = [(names[attacker], names[target]) for attacker, target in atom_pairs]
        for semantics, expected in enumerate_extensions(arguments, attacks).items():
            assert set(explanation.framework.extensions(semantics, moves=moves)) == expected


def test_symmetric_framework_has_two_preferred_extensions(titanic, titanic_explainer):
    framework = titanic_explainer.explain(titanic.iloc[24]).framework
    assert framework.extensions(moves=False) == [frozenset()]
    negative_case, positive_case = framework.extensions("preferred", moves=False)
    assert {"Survived=0", "{}", "the whole row"} <= negative_case
    assert {"Survived=1", "{Sex}"} <= positive_case


@pytest.mark.parametrize("seed", range(20))
def test_grounded_extension_holds_the_positions_with_the_predicted_class(seed):
    rng = np.random.default_rng(seed)
    claims = (0, *rng.choice([0, 1, 2, None], 15).tolist())
    predicted_class = int(rng.integers(3))
    framework = solve_positions(claims, predicted_class)
    claim_of = framework.claim_by_position
    expected = {position for position, claim in claim_of.items() if claim == predicted_class}
    assert framework.grounded_extension == expected
    assert claim_of[framework.trace_main_line()[-1]] == predicted_class
    assert framework.accepted_claim_index == predicted_class


def test_verdict_comes_from_the_solver(titanic, titanic_explainer, monkeypatch):
    from py_arg.algorithms.semantics import get_grounded_extension as solver_module

    solver = solver_module.get_grounded_extension
    solved_frameworks = []

    def record_call(framework):
        solved_frameworks.append(framework)
        return solver(framework)

    monkeypatch.setattr(builder, "solve_positions", solve_positions.__wrapped__)
    monkeypatch.setattr(solver_module, "get_grounded_extension", record_call)
    explanation = titanic_explainer.explain(titanic.iloc[24])
    (solved_framework,) = solved_frameworks
    assert len(solved_framework.defeats) == len(explanation.framework.positions.attacks) > 2
    (extension,) = explanation.framework.extensions()
    assert {f"Survived={explanation.verdict}", "the whole row"} <= extension


def test_position_scores_match_enumeration(titanic, titanic_explainer):
    X = titanic[list(titanic_explainer.schema_)]

    def compute_coalition_value(names):
        masked_rows = X.assign(**{name: X.loc[24, name] for name in names})
        return titanic_explainer.model_.predict_proba(masked_rows)[:, 1].mean()

    debate = titanic_explainer.explain(X.iloc[24]).debate
    assert [move.kind for move in debate.moves] == ["presumption", "objection", "reply"]
    moves = list(debate.moves)
    for objection in debate.objections:
        moves += [objection.move, objection.answer]
    for move in moves:
        assert move.score == pytest.approx(compute_coalition_value(move.facts), abs=0.03)
        assert move.claim == (move.score > 0.5)
    assert compute_coalition_value(set(X) - set(debate.hinge.added)) > 0.5
