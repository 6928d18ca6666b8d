"""Letters: safe advice, distinct reasons, true wording, the letterhead, and notices."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy.special import expit

import xai_causal as xc
from xai_causal.batch import explain_file
from xai_causal.cli import main
from xai_causal.serve import create_app

pytestmark = pytest.mark.filterwarnings("ignore:This letter")
ROW_COUNT = 800
ADVICE_OPENING = "For the model to predict"
SAFE_SETTINGS = {"actionable": ["term"], "favorable": True}
LETTER_SETTINGS = {
    "sender": "Lender <b>\nHigh Street",
    "addressee": ["name"],
    "date": "2027-01-31",
    "contact": "the review desk",
    "role": "advised",
    "forbidden": ["noise"],
}


def predict_approval(rows):
    """Penalize long terms, and also the few very short ones, as an overfitted model might."""
    size = (rows.length + rows.width + rows.depth) / 3
    penalty = (rows.term - 30) / 10 + 6 * rows.term.between(9, 12)
    return expit(1 - penalty - 1.5 * size + (rows.sex == "m") + 0.6 * rows.noise)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    size = rng.normal(size=ROW_COUNT)
    X = pd.DataFrame(
        {
            "name": [f"Person {number}" for number in range(ROW_COUNT)],
            "sex": rng.choice(["f", "m"], ROW_COUNT),
            "term": rng.integers(2, 21, ROW_COUNT) * 3,
            "noise": rng.normal(size=ROW_COUNT).round(1),
        }
    )
    for name in ("length", "width", "depth"):
        X[name] = (size + rng.normal(0, 0.1, ROW_COUNT)).round(2)
    y = pd.Series(rng.random(ROW_COUNT) < predict_approval(X.assign(noise=0)), name="approved")
    return X, y


def fit_explainer(data, **settings):
    return xc.Explainer(predict_approval, discovery={"bootstrap": 0}, **settings).fit(*data)


@pytest.fixture(scope="module")
def explainer(data):
    reason = {"high": "The term of {} months is long.", "low": "The term of {} months is short."}
    labels = {"columns": {"term": {"reason": reason, "code": "T1"}}}
    return fit_explainer(
        data, labels=labels, letter=LETTER_SETTINGS, protected=["sex"], **SAFE_SETTINGS
    )


def make_row(**values):
    row = {"name": "A <i>", "sex": "f", "term": 54, "noise": -1.0}
    return row | dict.fromkeys(["length", "width", "depth"], 0.7) | values


def render_letter(explanation):
    return " ".join(explanation.to_text(style="letter").split())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, "favorable"), ({"actionable": "term"}, "favorable"), ({"favorable": True}, "actionable")],
)
def test_advice_needs_actionable_columns_and_the_favorable_outcome(data, settings, cause):
    explanation = fit_explainer(data, **settings).explain(make_row(), recourse=True)
    assert explanation.recourse
    assert not re.search(f"{ADVICE_OPENING}| were ", render_letter(explanation))
    (notice,) = (notice for notice in explanation.notices if notice.kind == "no_advice")
    assert cause in notice.message


def test_advice_leads_to_the_favorable_outcome_and_agrees_with_the_reasons(explainer, data):
    X, _ = data
    advised_count = 0
    for index, explanation in enumerate(explainer.explain_many(X[:60], recourse=True)):
        letter = render_letter(explanation)
        assert not ("is short" in letter and "lower term" in letter)
        assert not ("is long" in letter and "raise term" in letter)
        assert not (explanation.prediction and ADVICE_OPENING in letter)
        for term in re.findall(r"term from \d+ to (\d+)", letter):
            assert predict_approval(X[index : index + 1].assign(term=int(term))).item() > 0.5
            advised_count += 1
    assert advised_count > 10


def test_near_duplicates_are_one_reason(explainer):
    reasons = explainer.explain(make_row()).principal_reasons
    features = [{reason.column, *reason.includes} for reason in reasons]
    assert features == [{"term"}, {"length", "width", "depth"}, {"noise"}, {"sex"}]


def test_wording_follows_the_direction_of_the_value(explainer):
    assert "54 months is long. (Reason T1)" in render_letter(explainer.explain(make_row()))
    assert "12 months is short." in render_letter(explainer.explain(make_row(term=12)))


def test_one_sentence_for_a_number_is_used_only_on_its_adverse_side(data):
    labels = {"columns": {"term": {"reason": "The term of {} months is long."}}}
    explainer = fit_explainer(data, labels=labels, **SAFE_SETTINGS)
    assert "54 months is long" in render_letter(explainer.explain(make_row()))
    for term in (12, 15):  # declined, and approved
        explanation = explainer.explain(make_row(term=term, noise=0.5))
        assert "term is low" in render_letter(explanation)
        assert ("missing_wording", "term") in {notice[:2] for notice in explanation.notices}


def test_a_letter_has_its_head_and_no_notice(explainer, tmp_path):
    explainer.save(tmp_path / "saved.xai")
    explanation = xc.Explainer.load(tmp_path / "saved.xai", predict_approval).explain(make_row())
    letter = render_letter(explanation)
    assert letter.startswith("Lender <b> High Street A <i> 2027-01-31 About your result")
    assert "A person made the decision" in letter
    assert letter.endswith("contact the review desk. Sincerely, Lender <b>")
    assert not re.search("<[bi]>", explanation.to_html(style="letter"))
    assert not any(notice.message in letter for notice in explanation.notices)
    assert {notice[:2] for notice in explanation.notices} >= {
        ("protected", "sex"),
        ("forbidden", "noise"),
        ("unconfirmed", "noise"),
        ("missing_wording", "noise"),
    }
    assert "term" not in {notice.fact for notice in explanation.notices}
    assert ("missing_addressee", "name") in {
        notice[:2] for notice in explainer.explain(make_row(name=None)).notices
    }


def test_notices_reach_batches_reports_and_http(explainer, tmp_path):
    rows = pd.DataFrame([make_row(), make_row(name="B", sex="m", noise=2.0)])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    summary = explain_file(explainer, tmp_path / "rows.csv", tmp_path / "out.csv", style="letter")
    ids = {notice[:2]: ids for notice, _, ids in summary.notices.list_entries()}
    assert ids["protected", "sex"] == [1]
    first = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert list(first[["reason_1", "backing_1", "code_1"]]) == ["term", "confirmed", "T1"]
    assert "forbidden" in {notice["kind"] for notice in json.loads(first.notices)}
    assert "A <i>" in first.text

    index = xc.write_report(explainer, rows, tmp_path / "report", style="letter").read_text()
    assert "noise is a main reason, which the config forbids" in index

    client = TestClient(create_app(explainer), base_url="http://127.0.0.1")
    response = client.post("/explain?format=text&style=letter", json={"row": make_row()})
    assert "A <i>" in response.text
    assert "forbidden=1" in response.headers["X-Letter-Notices"]
    assert response.headers["X-Protected-Reasons"] == "0"


def test_invalid_letter_settings_are_refused_at_fit(data):
    with pytest.raises(xc.XaiCausalError, match="Unknown class 'maybe'"):
        fit_explainer(data, favorable="maybe")
    with pytest.raises(xc.XaiCausalError, match="Unknown addressee column 'nme'"):
        fit_explainer(data, letter={"addressee": "nme"})


def test_init_proposes_protected_columns_and_letter_settings(data, tmp_path):
    X, y = data
    X[["sex", "term"]].assign(average=X.noise, approved=y).to_csv(tmp_path / "t.csv", index=False)
    config_path = tmp_path / "config.toml"
    assert main(["init", str(tmp_path / "t.csv"), "--target=approved", "-o", str(config_path)]) == 0
    config = config_path.read_text()
    assert '# protected = ["sex"]' in config
    assert "# favorable = true" in config
    assert "[letter]" in config
