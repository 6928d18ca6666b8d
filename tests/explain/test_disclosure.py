"""Guarantee 9 for numbers and dates: planted identifiers reach no output about other rows."""

import re

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import xai_causal as xc
from xai_causal.cli import main
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import infer_column
from xai_causal.serve import create_app

ROW_COUNT = 300
IDENTIFIERS = ["phone", "born", "salary", "bonus", "east", "north"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    age_days = rng.integers(0, 18_000, ROW_COUNT)
    senior = rng.random(ROW_COUNT) < 0.5
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(age_days, "D")
    table = pd.DataFrame(
        {
            "phone": rng.integers(7 * 10**9, 8 * 10**9, ROW_COUNT),
            "born": born.strftime("%Y-%m-%d"),
            "grade": np.where(senior, "senior", "junior"),
            "salary": rng.integers(10**6, 2 * 10**6, ROW_COUNT) + 10**6 * senior,
            "bonus": rng.integers(10**6, 9 * 10**6, ROW_COUNT) * senior,
            "east": rng.integers(10**7, 9 * 10**7, ROW_COUNT),
            "north": rng.integers(10**7, 9 * 10**7, ROW_COUNT),
        }
    )
    return table.assign(y=rng.random(ROW_COUNT) < predict_probability(table))


def predict_probability(rows):
    years = (pd.to_datetime(rows.born) - pd.Timestamp("1975-01-01")).dt.days / 365
    score = years / 8 + (rows.salary - 2e6) / 4e5 + (rows.phone - 7.5e9) / 3e8
    return 1 / (1 + np.exp(-score - (rows.east - 5e7) / 1.5e7))


@pytest.fixture(scope="module")
def explainer(table):
    return xc.Explainer(
        predict_probability,
        groups={"home": ["east", "north"]},
        knowledge=xc.Knowledge(require=[("grade", "salary")]),
        discovery={"bootstrap": 0},
        pairs=20,
    ).fit(table.drop(columns="y"), table.y)


def find_leaks(output, table, own_index=()):
    """The planted values in `output`, except those of the rows at `own_index`."""
    planted = {str(value) for value in table.drop(index=list(own_index))[IDENTIFIERS].stack()}
    own_values = {str(value) for value in table.loc[list(own_index), IDENTIFIERS].stack()}
    tokens = re.findall(r"\d{4}-\d\d-\d\d|(?<![\d.])\d+", re.sub(r"(?<=\d),(?=\d{3})", "", output))
    return set(tokens) & planted - own_values - {"0"}


def test_overview_and_audit_show_no_rare_value(explainer, table):
    overview = explainer.overview(table, table.y)
    audit = explainer.audit(table, table.y, columns=["born", "phone", "bonus"])
    outputs = [overview.to_html(), overview.arguments.to_csv(), audit.to_html(), audit.to_text()]
    outputs += [overview.dependence(name).to_csv() for name in ("phone", "born", "bonus", "home")]
    assert not find_leaks(" ".join(outputs), table)


def test_interval_labels_contain_their_rows(explainer, table):
    dependence = explainer.overview(table).dependence("phone")
    row_counts = [table.phone.between(*bounds).sum() for bounds in dependence.value]
    assert row_counts == dependence.rows.tolist()
    assert sum(row_counts) == ROW_COUNT


def test_proposals_and_side_effects_show_no_rare_value(explainer, table):
    edited = set()
    for index in range(6):
        row = table.drop(columns="y").iloc[index]
        explanation = explainer.explain(row, recourse={"count": 6})
        other_grade = "junior" if row.grade == "senior" else "senior"
        changes = [*explanation.recourse, explainer.what_if(row, {"grade": other_grade})]
        changes += explainer.recourse(row, actionable="phone", margin=0)
        outputs = [explanation.to_html(), str(explanation.to_dict())]
        outputs += [f"{change.row.to_dict()} {change.to_dict()}" for change in changes]
        outputs.append(str(explainer.explain(row, unknown=["salary", "born"]).to_dict()))
        assert not find_leaks(" ".join(outputs), table, [index])
        edited |= {edit.column for change in changes for edit in change.edits}
    assert edited >= {"phone", "born", "salary", "bonus", "home"}


def test_graph_server_and_errors_show_no_rare_value(explainer, table):
    client = TestClient(create_app(explainer), base_url="http://127.0.0.1")
    urls = ["/", "/openapi.json", "/graph"]
    urls += [f"/graph?format={name}&by=value" for name in ("text", "dot", "graphml", "svg")]
    outputs = [client.get(url).raise_for_status().text for url in urls]
    row = table.drop(columns="y").iloc[0].to_dict()
    for changes in ({"salary": -1}, {"born": "never"}, {"phone": 1e300}, {"home": "north"}):
        response = client.post("/what-if", json={"row": row, "changes": changes})
        assert response.status_code == 422
        outputs.append(response.text)
    assert not find_leaks(" ".join(outputs), table, [0])


def test_init_and_a_report_show_no_rare_value(explainer, table, tmp_path):
    output_directory = tmp_path / "output"
    xc.write_report(explainer, table[:1], output_directory)
    table.to_csv(tmp_path / "table.csv", index=False)
    config_path = output_directory / "config.toml"
    assert main(["init", str(tmp_path / "table.csv"), "--target", "y", "-o", str(config_path)]) == 0
    outputs = [path.read_text() for path in output_directory.rglob("*.*")]
    assert not find_leaks(" ".join(outputs), table, [0])


@pytest.mark.parametrize("scale", [1e-9, 1, -1, 1e12, 1e300])
def test_disclosable_values_are_common_or_held_by_no_row(scale):
    numbers = np.append(np.random.default_rng(0).lognormal(size=200) * scale, np.zeros(5))
    disclosable = DisclosableValues(infer_column(pd.Series(numbers)), numbers)
    assert np.intersect1d(disclosable.encoded_values, numbers).tolist() == [0]
    assert len(disclosable.encoded_values) == 41
    low, high = disclosable.find_bounds(numbers.min(), numbers.max())
    assert low <= numbers.min() < numbers.max() <= high
    assert set(np.intersect1d([low, high], numbers)) == {0}
