import os
import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import xai_causal as xc
from tests import zoo
from tests.persistence.test_round_trip import make_constrained_table, predict_probability
from xai_causal.discovery import search

X = make_constrained_table(0, None)
Y = np.random.default_rng(0).random(len(X)) < predict_probability(X)


def fit_explainer(model=predict_probability, X=X, y=Y, **options):
    options = {"classes": [False, True], "pairs": 20, "discovery": zoo.FAST_DISCOVERY} | options
    return xc.Explainer(model, **options).fit(X, y)


def get_provenance(explainer):
    return explainer.explain(X.iloc[0]).provenance


@pytest.fixture(scope="module")
def explainer():
    return fit_explainer()


def test_provenance_is_equal_after_pickling_and_after_loading_in_another_process(
    explainer, tmp_path
):
    expected = get_provenance(explainer)
    assert expected.version == xc.__version__
    assert get_provenance(pickle.loads(pickle.dumps(explainer))) == expected

    explainer.save(tmp_path / "saved.xai")
    code = (
        "import sys, numpy as np, xai_causal as xc\n"
        "model = lambda rows: 1 / (1 + np.exp((rows.age - rows.rent) / 30 - rows.plan_a))\n"
        "print(*xc.Explainer.load(sys.argv[1], model).components.context.provenance)"
    )
    command = [sys.executable, "-c", code, tmp_path / "saved.xai"]
    output = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert tuple(output.split()) == expected


def test_rounding_that_depends_on_the_batch_size_changes_no_fingerprint(explainer, tmp_path):
    def predict_in_float32(rows):
        return predict_probability(rows).astype(np.float32) * (1 - 3e-8 * (len(rows) % 5))

    def predict_with_float64_noise(rows):
        return predict_probability(rows) * (1 - 1e-15 * (len(rows) % 7))

    expected = get_provenance(explainer)
    explainer.save(tmp_path / "saved.xai")
    assert get_provenance(xc.Explainer.load(tmp_path / "saved.xai", predict_in_float32)) == expected
    assert get_provenance(fit_explainer(predict_with_float64_noise)) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"threshold": 0.51},
        {"protected": ["region"]},
        {"y": Y ^ (np.arange(len(Y)) == 7)},
        {"X": X.assign(score=X.score.mask(X.index == X.score.first_valid_index(), 0.123))},
    ],
    ids=["threshold", "protected", "one outcome", "one value"],
)
def test_other_content_changes_only_the_explainer_fingerprint(explainer, changes):
    original = get_provenance(explainer)
    changed = get_provenance(fit_explainer(**changes))
    assert changed.explainer_fingerprint != original.explainer_fingerprint
    assert changed.model_fingerprint == original.model_fingerprint


def test_a_small_change_of_the_outputs_changes_only_the_model_fingerprint(explainer):
    original = get_provenance(explainer)
    changed = get_provenance(fit_explainer(lambda rows: 0.9999 * predict_probability(rows)))
    assert changed.explainer_fingerprint == original.explainer_fingerprint
    assert changed.model_fingerprint != original.model_fingerprint


def test_models_that_agree_on_all_training_rows_have_different_fingerprints():
    features = X[["rent", "food", "age"]]
    trees = [
        DecisionTreeClassifier(max_features=1, random_state=seed).fit(features, Y)
        for seed in (0, 1)
    ]
    assert (trees[0].predict_proba(features) == trees[1].predict_proba(features)).all()
    first, second = (get_provenance(fit_explainer(tree, features)) for tree in trees)
    assert first.model_fingerprint != second.model_fingerprint


def test_provenance_is_computed_once_and_is_on_every_page(explainer):
    explanations = explainer.explain_many(X.head(2))
    provenance = explanations[0].provenance
    assert get_provenance(explainer) is provenance
    assert explanations[0].to_dict()["provenance"] == provenance._asdict()
    results = [explanations[0], explanations, explainer.overview(X.head(20))]
    for result in results:
        assert all(field in result.to_html() for field in provenance)


def test_provenance_is_in_the_json_of_every_result_about_one_model():
    explainer = fit_explainer(protected=["age"])
    results = [
        explainer.overview(X.head(20)),
        explainer.audit(X),
        explainer.review_model(X, Y),
        explainer.explain_change(X.iloc[0], X.iloc[1]),
    ]
    for result in results:
        assert result.to_dict()["provenance"] == get_provenance(explainer)._asdict()


def test_a_comparison_names_the_provenance_of_both_models(explainer):
    challenger = fit_explainer(lambda rows: 0.9 * predict_probability(rows))
    provenances = {"champion": get_provenance(explainer), "challenger": get_provenance(challenger)}
    comparison = xc.compare_models(explainer, challenger, X.head(20))
    for result in (comparison, comparison.explain(X.iloc[0])):
        html = result.to_html()
        for role, provenance in provenances.items():
            assert result.to_dict()["provenance"][role] == provenance._asdict()
            (footer_line,) = (line for line in html.splitlines() if f"{role.title()}: xai" in line)
            assert all(field in footer_line for field in provenance)


def test_the_text_of_an_audit_or_a_review_runs_no_bootstrap(monkeypatch):
    run_bootstrap = Mock(wraps=search._run_bootstrap)
    monkeypatch.setattr(search, "_run_bootstrap", run_bootstrap)
    explainer = fit_explainer(protected=["age"], discovery={"bootstrap": 2})
    results = [explainer.audit(X), explainer.review_model(X, Y)]
    for result in results:
        result.to_text()
        assert not run_bootstrap.called
    for result in results:
        assert all(field in result.to_html() for field in get_provenance(explainer))
    assert run_bootstrap.call_count == 1
