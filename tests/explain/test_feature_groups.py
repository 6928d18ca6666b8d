"""One-hot columns and named groups as single features, and scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_is_fitted

import xai_causal as xc
from tests import zoo
from xai_causal.models.default_forest import encode

rng = np.random.default_rng(0)
RAW_TABLE = pd.DataFrame(
    {
        "region": rng.choice(["east", "north_west", "south", "west"], 600),
        "lat": rng.normal(48, 1, 600).round(3),
        "lon": rng.normal(11, 1, 600).round(3),
    }
)
Y = pd.Series(
    2 * (RAW_TABLE.region == "west") + RAW_TABLE.lat - 48 + rng.logistic(size=600) > 0.5, name="y"
)


@pytest.mark.parametrize(("drop", "dtype"), [(False, bool), (True, int), (False, float)])
def test_a_model_on_dummies_gets_the_reasons_of_its_pipeline(drop, dtype, tmp_path):
    X = pd.get_dummies(RAW_TABLE, drop_first=drop, dtype=dtype)
    encoder = OneHotEncoder(drop="first" if drop else None)
    pipeline = make_pipeline(
        make_column_transformer(("passthrough", ["lat", "lon"]), (encoder, ["region"])),
        LogisticRegression(),
    )
    dummy_model = LogisticRegression().fit(X, Y)

    def model(frame):
        assert frame.filter(like="region").sum(axis=1).between(1 - drop, 1).all()
        return dummy_model.predict_proba(frame)

    explainer = xc.Explainer(model, discovery=zoo.FAST_DISCOVERY).fit(X, Y)
    explainer.save(tmp_path / "saved.xai")
    explainer = xc.Explainer.load(tmp_path / "saved.xai", model)
    assert set(explainer.graph_.bins) == {"region", "lat", "lon", "y"}
    pipeline_explanations = (
        xc.Explainer(pipeline.fit(RAW_TABLE, Y), discovery=zoo.FAST_DISCOVERY)
        .fit(RAW_TABLE, Y)
        .explain_many(RAW_TABLE[:20])
    )
    for explanation, expected in zip(
        explainer.explain_many(X[:20], recourse=True), pipeline_explanations, strict=True
    ):
        differences = (explanation.reasons.direct - expected.reasons.direct).abs()
        assert (
            differences <= 3 * (explanation.reasons.error + expected.reasons.error) + 2e-3
        ).all()

    row = X[RAW_TABLE.region == "west"].iloc[0]
    assert "region is west" in explainer.explain(row).to_text()
    for changes in ({"region": "South"}, {"region_south": 1}):
        change = explainer.what_if(row, changes)
        assert change.edits == (("region", "west", "south", False),)
        assert (change.row.region_south, change.row.region_west) == (1, 0)
    with pytest.raises(xc.XaiCausalError, match="region is one of"):
        explainer.what_if(row, {"region_south": 1, "region_west": 1})


def test_dummies_are_distinguished_from_other_flags():
    flags = pd.DataFrame(rng.random((600, 3)) < 0.3, columns=["has_car", "has_pet", "male"])
    X = flags.assign(pregnant=~flags.male & flags.has_pet, **pd.get_dummies(RAW_TABLE.region))
    assert list(xc.Explainer(discovery=zoo.FAST_DISCOVERY).fit(X, Y).groups_.values()) == [
        ("east", "north_west", "south", "west")
    ]
    ungrouped = xc.Explainer(discovery=zoo.FAST_DISCOVERY, groups={name: [name] for name in X}).fit(
        X, Y
    )
    assert not ungrouped.groups_


def test_a_named_group_is_one_feature():
    def model(rows):
        return (rows.lat - 48) * (rows.lon - 11) + 2.0 * (rows.region == "west")

    explainer = xc.Explainer(
        model, groups={"place": ["lat", "lon"]}, discovery=zoo.FAST_DISCOVERY
    ).fit(RAW_TABLE)
    row = {"region": "east", "lat": 50.0, "lon": 13.0}
    explanation = explainer.explain(row, what_if={"lat": 48.5}, recourse=True)
    assert explanation.reasons.direct["place"] == pytest.approx(
        4 - model(RAW_TABLE.assign(region="")).mean(), abs=0.2
    )
    assert explanation.reasons.value["place"] == {"lat": 50, "lon": 13}
    assert set(explainer.graph_.bins) == {"place", "region", "prediction"}
    assert explanation.what_if.score == 1 and "place is lat 50, lon 13" in explanation.to_text()
    with pytest.raises(xc.XaiCausalError, match="'lat' is in both"):
        xc.Explainer(model, groups={"a": ["lat", "lon"], "b": ["lat"]}).fit(RAW_TABLE)


def test_the_explainer_follows_scikit_learn():
    model = LogisticRegression().fit(RAW_TABLE[["lat"]], Y)
    options = {"protected": ["region"], "random_state": None}
    explainer = xc.Explainer(model, discovery=zoo.FAST_DISCOVERY, **options)
    assert explainer.get_params().items() >= options.items()
    with pytest.raises(NotFittedError):
        check_is_fitted(explainer)
    check_is_fitted(explainer.fit(RAW_TABLE, Y))
    cloned = clone(explainer).set_params(threshold=0.9)
    assert "threshold=0.9" in repr(cloned)
    assert not hasattr(cloned, "graph_")
    assert cloned.fit(RAW_TABLE, Y).explain(RAW_TABLE.iloc[0]).threshold == 0.9
    assert cloned.components.settings.random_state != explainer.components.settings.random_state


def test_a_built_in_model_of_the_first_release_is_encoded_as_before():
    columns = {"n": {"kind": "number"}, "town": {"kind": "category", "levels": ("Ely", "Rye")}}
    frame = pd.DataFrame({"town": ["Rye", "Hay"], "n": [1.5, 2]})
    assert encode(frame, columns).tolist() == [[1.5, 0, 1], [2, 0, 0]]
    assert pickle.loads(b"cxai_causal.measure.builtin\nencode\n.") is encode
