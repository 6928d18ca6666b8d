"""Advice that a person could follow: bounded changes, ordered levels and ranges of values."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc

SAVINGS = ["little", "moderate", "ample", "abundant"]
APPLICANT = {"term": 48, "amount": 8000.0, "savings": "moderate"}


def predict_score(frame):
    savings_points = frame.savings.map({"little": 30, "moderate": 0, "ample": 25, "abundant": 28})
    term_points = -frame.term.clip(lower=30) - 60 * (frame.term < 10)
    return 100 + term_points - frame.amount / 400 + savings_points


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    columns = {
        "term": rng.integers(4, 61, 1000),
        "amount": rng.uniform(500, 15_000, 1000).round(2),
        "savings": rng.choice(SAVINGS, 1000),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def explainer(fit_with_graph, loans):
    return fit_with_graph(predict_score, loans, threshold=45, level_order={"savings": SAVINGS})


def test_max_change_limits_each_edit(explainer):
    limits = {"term": 12, "amount": "25%"}
    (change,) = explainer.recourse(APPLICANT, fixed="savings", max_change=limits, margin=0)
    assert 36 <= change.row.term < 48 and 6000 <= change.row.amount < 8000
    assert explainer.recourse(APPLICANT, fixed="savings", max_change=limits | {"term": 7}) == []


def test_level_order_makes_directions_and_max_change_apply(explainer):
    def get_new_levels(savings, **options):
        row = APPLICANT | {"savings": savings}
        changes = explainer.recourse(row, fixed=["term", "amount"], margin=0, **options)
        return [change.row.savings for change in changes]

    assert get_new_levels("moderate", directions={"savings": "down"}) == ["little"]
    assert get_new_levels("moderate", directions={"savings": "up"}) == ["ample"]
    assert get_new_levels("abundant", max_change={"savings": 2}) == ["moderate"]
    assert get_new_levels("abundant", max_change={"savings": 1}) == []
    assert get_new_levels("moderate", ranges={"savings": ("abundant", "abundant")}) == ["abundant"]


def test_range_ends_where_the_decision_changes(explainer):
    (change,) = explainer.recourse(APPLICANT, fixed=["amount", "savings"], margin=0)
    (edit,) = change.edits
    assert edit == ("term", 48, edit.after, False)
    assert edit.valid_range.high == edit.after and not edit.valid_range.open_ended
    assert 10 <= edit.valid_range.low <= 11
    assert change.to_dict()["edits"][0]["valid_range"] == edit.valid_range._asdict()
    assert pickle.loads(pickle.dumps(edit)).valid_range == edit.valid_range

    options = {"fixed": ["amount", "term"], "directions": {"savings": "up"}, "margin": 0}
    (change,) = explainer.recourse(APPLICANT, **options)
    assert change.edits[0].valid_range == ("ample", "abundant", True)


def test_every_combination_within_the_ranges_is_valid(explainer, loans):
    range_counts = []
    for _, row in loans[(predict_score(loans) < 35) & (loans.term > 10)].head(20).iterrows():
        for change in explainer.recourse(row, fixed="savings", margin=12):
            values = {name: [value] for name, value in change.row.items()}
            ranges = {edit.column: edit.valid_range for edit in change.edits if edit.valid_range}
            for name, (low, high, _) in ranges.items():
                values[name] = np.linspace(low, high, 20).round()
            rows = pd.DataFrame(product(*values.values()), columns=list(values))
            assert (predict_score(rows) >= 45).all()
            range_counts.append(len(ranges))
    assert {1, 2} <= set(range_counts)


def test_settings_are_saved(fit_with_graph, loans, tmp_path):
    settings = {"level_order": {"savings": SAVINGS}, "max_change": {"term": 7, "amount": "25%"}}
    explainer = fit_with_graph(predict_score, loans, threshold=45, **settings)
    explainer.save(tmp_path / "saved.xai")
    loaded = xc.Explainer.load(tmp_path / "saved.xai", predict_score)
    assert loaded.recourse(APPLICANT, fixed="savings") == []
    assert loaded.recourse(APPLICANT, directions={"savings": "up"})[0].row.savings == "ample"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_change": {"term": -1}}, "positive number or a percentage"),
        ({"max_change": {"term": "half"}}, "positive number or a percentage"),
        ({"max_change": {"trem": 1}}, "Did you mean 'term'"),
        ({"max_change": {"savings": 1}}, "level_order"),
        ({"max_change": {"savings": "5%"}, "level_order": {"savings": SAVINGS}}, "numeric column"),
        ({"level_order": {"savings": ["little", "ampel"]}}, "Did you mean 'ample'"),
        ({"level_order": {"term": [12, 24]}}, "categorical column"),
    ],
)
def test_invalid_setting_is_named_in_the_error(fit_with_graph, loans, settings, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        fit_with_graph(predict_score, loans[:200], **settings).recourse(APPLICANT)
