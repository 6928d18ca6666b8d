import copy
import gzip
import json
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo
from xai_causal.persistence.explainer_file import read_document

FIXTURES = Path(__file__).parent.parent / "fixtures"


def predict_fixture_probability(frame):
    """The fixture files were fitted with this model, so it must never change."""
    log_odds = 2.5 * (frame.Sex == "female") - frame.Pclass - frame.Age.fillna(30) / 40 + 1.7
    return 1 / (1 + np.exp(-log_odds.to_numpy(dtype=float)))


@pytest.fixture
def saved_path(titanic_explainer, tmp_path):
    titanic_explainer.save(tmp_path / "titanic.xai")
    return tmp_path / "titanic.xai"


def test_a_version_1_file_loads_completely(titanic):
    explainer = xc.Explainer.load(FIXTURES / "version-1.xai", predict_fixture_probability)
    explanation = explainer.explain(titanic.iloc[24])
    group = titanic.loc[titanic.Embarked == "S", ["Sex", "Pclass", "Age"]]
    expected = zoo.compute_exact_shapley(
        predict_fixture_probability, group, titanic.loc[[24], group.columns]
    )
    assert explanation.baseline == pytest.approx(predict_fixture_probability(group).mean())
    assert explanation.reasons["direct"][expected.index].to_dict() == pytest.approx(
        expected.to_dict(), abs=0.01
    )
    assert (explanation.id, explanation.threshold, explanation.protected[0].column) == (
        25,
        0.4,
        "Sex",
    )
    assert (explainer.fixed, explainer.arrows) == (("Sex", "Age"), "learnt")
    assert ("Pclass", "Fare") in [
        (edge.source, edge.target) for edge in explainer.graph_.edges if edge.trusted
    ]
    assert explanation.to_text().startswith("Passenger 25")


def test_a_version_2_file_loads_completely(titanic):
    explainer = xc.Explainer.load(FIXTURES / "version-2.xai", predict_fixture_probability)
    rows = pd.get_dummies(titanic[:300], columns=["Embarked"], dtype=int)
    explanation = explainer.explain(rows.iloc[24])
    women = rows[rows.Sex == "female"]
    assert explanation.baseline == pytest.approx(
        np.average(predict_fixture_probability(rows), weights=rows.Pclass)
    )
    assert (explanation.id, explanation.title, explanation.threshold) == (25, rows.Name[24], 0.4)
    assert list(explainer.groups_) == ["family", "Embarked"]
    assert "Pclass <= Fare" in [rule.name for rule in explainer.rules_]
    (evidence,) = (
        argument.evidence for argument in explanation.arguments if argument.facts == ("Sex",)
    )
    survival_rate = np.average(women.Survived, weights=women.Pclass)
    assert (evidence.rows, evidence.outcome) == (len(women), pytest.approx(survival_rate))
    assert explanation.reasons.backing["Sex"] == "confirmed"
    assert explainer.knowledge.require == (("Pclass", "Fare"),)
    assert explainer.what_if(rows.iloc[24], {"Pclass": 1}).row.Fare > rows.Fare[24]


def test_a_version_3_file_loads_completely(titanic):
    explainer = xc.Explainer.load(FIXTURES / "version-3.xai", predict_fixture_probability)
    rows = titanic[:300]
    explanation = explainer.explain(rows.iloc[0], recourse=True)
    assert explanation.baseline == pytest.approx(
        np.average(predict_fixture_probability(rows), weights=rows.Pclass)
    )
    assert (explainer.classes, explainer.max_change) == ((0, 1), {"Pclass": 2})
    assert explainer.level_order == {"Sex": ("female", "male")}
    letter = " ".join(explanation.to_text(style="letter").split())
    assert letter.startswith(f"Example Line {rows.Name[0]} 1912-04-20")
    assert "Sex is male. (Reason S1)" in letter
    assert "lower Pclass from 3 to 1" in letter
    assert ("forbidden", "Sex") in {notice[:2] for notice in explanation.notices}


def test_the_file_is_private_json_with_only_the_needed_columns(saved_path):
    document = json.loads(gzip.decompress(saved_path.read_bytes()))
    assert set(document["data"]) == {"Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"}
    assert "Braund" not in json.dumps(document)
    assert os.name == "nt" or saved_path.stat().st_mode & 0o777 == 0o600
    assert [path.name for path in saved_path.parent.iterdir()] == [saved_path.name]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.assign(
            age=pd.cut(X.age, 3), income=X.income.map(lambda value: Decimal(str(value)))
        ),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
    ],
)
def test_rows_round_trip_exactly(convert, tmp_path):
    X, y = zoo.make_table()
    explainer = xc.Explainer(discovery=zoo.FAST_DISCOVERY).fit(convert(X), y)
    explainer.save(tmp_path / "saved.xai")
    loaded = xc.Explainer.load(tmp_path / "saved.xai", explainer.model_)
    pd.testing.assert_frame_equal(loaded.components.sample.data, convert(X))


def test_a_column_that_does_not_round_trip_is_rejected(tmp_path):
    X, y = zoo.make_table()
    explainer = xc.Explainer(zoo.predict_true_probability, discovery=zoo.FAST_DISCOVERY).fit(
        X.assign(raw=[b"a", b"b"] * 150), y
    )
    with pytest.raises(xc.XaiCausalError, match="'raw', of dtype object, cannot be saved"):
        explainer.save(tmp_path / "saved.xai")
    assert not list(tmp_path.iterdir())


def test_another_model_is_rejected(saved_path):
    with pytest.raises(xc.XaiCausalError, match="not the model"):
        xc.Explainer.load(saved_path, predict_fixture_probability)
    with pytest.raises(xc.XaiCausalError, match="not the model"):
        xc.Explainer.load(saved_path, zoo.explain_case("xgboost")[0].model)


def test_another_threshold_is_rejected(tmp_path):
    _, explainer, _, _ = zoo.explain_case("fixed threshold")
    explainer.save(tmp_path / "saved.xai")
    modified_model = copy.deepcopy(explainer.model_)
    modified_model[-1].threshold = 0.5
    with pytest.raises(xc.XaiCausalError, match="decides some rows differently"):
        xc.Explainer.load(tmp_path / "saved.xai", modified_model)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[:-9],
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
        lambda content: b"a,b",
    ],
)
def test_a_corrupt_file_is_rejected(saved_path, titanic_explainer, corrupt):
    saved_path.write_bytes(corrupt(saved_path.read_bytes()))
    with pytest.raises(xc.XaiCausalError, match="damaged"):
        xc.Explainer.load(saved_path, titanic_explainer.model_)


def test_a_newer_format_is_rejected(saved_path, titanic_explainer):
    document = json.loads(gzip.decompress(saved_path.read_bytes())) | {"version": 99}
    saved_path.write_bytes(gzip.compress(json.dumps(document).encode()))
    with pytest.raises(xc.XaiCausalError, match="newer format version 99"):
        xc.Explainer.load(saved_path, titanic_explainer.model_)


def test_a_failed_save_keeps_the_old_file(saved_path, titanic_explainer, monkeypatch):
    original_content = saved_path.read_bytes()

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(xc.XaiCausalError, match="No space left"):
        titanic_explainer.save(saved_path)
    assert saved_path.read_bytes() == original_content
    assert len(list(saved_path.parent.iterdir())) == 1


def test_loading_preserves_the_discovery_options(saved_path, titanic_explainer):
    loaded = xc.Explainer.load(saved_path, titanic_explainer.model_)
    assert loaded.knowledge == titanic_explainer.knowledge is not None
    assert (loaded.discovery, loaded.graph) == (titanic_explainer.discovery, None)


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [("decision", "task", "ranking"), ("returns", "link", 3), ("naming", "found", [])],
)
def test_an_invalid_field_is_rejected(saved_path, titanic_explainer, section, key, value):
    document = json.loads(gzip.decompress(saved_path.read_bytes()))
    document[section][key] = value
    saved_path.write_bytes(gzip.compress(json.dumps(document).encode()))
    with pytest.raises(xc.XaiCausalError, match="damaged"):
        xc.Explainer.load(saved_path, titanic_explainer.model_)


@pytest.mark.parametrize("version", [1, 2])
def test_a_migrated_document_has_the_keys_of_a_new_one(saved_path, version):
    expected = read_document(saved_path)
    migrated = read_document(FIXTURES / f"version-{version}.xai")
    assert migrated["version"] == expected["version"] == 3
    assert set(migrated) >= set(expected)
    for section in ("inputs", "returns", "decision", "naming"):
        assert set(migrated[section]) == set(expected[section])
    assert set(migrated["schema"][0]) == set(expected["schema"][0])
    assert migrated["settings"]["classes"] is None
