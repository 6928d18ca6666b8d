import json
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap

import xai_causal as xc
from xai_causal.cli import main

MARKUP = '<b id="x">{{ 7*7 }}|*名*'


class PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags = set()
        self.links = []
        self.text = ""

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def parse_page(html):
    parser = PageParser()
    parser.feed(html)
    return parser


@pytest.mark.parametrize("method_name", ["to_text", "to_markdown", "to_html", "_repr_html_"])
def test_every_format_has_the_same_content(chain_comparison, method_name):
    text = " ".join(parse_page(getattr(chain_comparison, method_name)()).text.split())
    effect = chain_comparison.values.loc[("high", "effect"), "shap"]
    for phrase in (
        "estimates the same thing as SHAP",
        "Where SHAP wins",
        "TreeExplainer",
        "leave out shap's import and one-time compilation",
        "has a direct effect of 0.00, and earns",
        "An interaction:",
        f"{effect:+.2f}",
    ):
        assert phrase in text


def test_user_text_is_escaped(fit_without_discovery):
    X = pd.DataFrame({MARKUP: [MARKUP + "!", "plain"] * 15, "n": np.arange(30) / 7})
    explainer = fit_without_discovery(lambda rows: 5.0 * (rows[MARKUP] == "plain") + rows["n"], X)
    comparison = xc.compare(explainer, X.iloc[:1], ids=[MARKUP + "\x1b[2J"], seeds=2)

    page = parse_page(comparison.to_html())
    assert f"{MARKUP}: {MARKUP}!" in page.text
    assert "svg" in page.tags
    assert not page.tags & {"b", "script", "img"}
    assert [link for link in page.links if not link.startswith("#")] == ["data:,"]
    assert not re.search(r"(?<!\\)(<|\*名|\|\\\*)", comparison.to_markdown())
    assert f"{MARKUP}: {MARKUP}!" in comparison.to_text()
    assert "\x1b" not in comparison.to_text()


def test_shap_plots_accept_exported_values(titanic, fit_without_discovery):
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    X = titanic[["Name", "Sex", "Age", "Pclass"]].iloc[:60]

    def predict_scores(rows):
        return 40.0 * (rows["Sex"] == "female") - rows["Age"].fillna(30) / 3 - 9 * rows["Pclass"]

    explanations = fit_without_discovery(predict_scores, X).explain_many(X)
    values = explanations.to_shap()
    np.testing.assert_allclose(values.base_values + values.values.sum(axis=1), predict_scores(X))
    np.testing.assert_array_equal(values[:, "Age"].data, X["Age"])
    np.testing.assert_array_equal(values[:, "Sex"].data, X["Sex"] == "male")

    for plot, plot_values, label in (
        (shap.plots.waterfall, values[1], "female = Sex"),
        (shap.plots.waterfall, values[5], "nan = Age"),
        (shap.plots.bar, values[1], "female = Sex"),
        (shap.plots.bar, values, "Sex"),
        (shap.plots.beeswarm, values, "Pclass"),
    ):
        plot(plot_values, show=False)
        assert label in [tick.get_text() for tick in plt.gcf().axes[0].get_yticklabels()]
        plt.close("all")
    with pytest.raises(xc.XaiCausalError, match="no explanation"):
        explanations[:0].to_shap()


def test_a_display_column_never_mixes_strings_and_numbers(titanic, fit_without_discovery):
    """shap's scatter plot treats a column as categorical if a sampled display value is text."""
    X = titanic[["Sex", "Age"]].iloc[:60].copy()
    X["Sex"] = X["Sex"].mask(np.arange(60) % 7 == 0)
    explainer = fit_without_discovery(
        lambda rows: 40.0 * (rows["Sex"] == "female") - rows["Age"].fillna(30), X
    )
    values = explainer.explain_many(X).to_shap()
    np.testing.assert_array_equal(values[:, "Age"].display_data.astype(float), X["Age"])
    assert list(values[:, "Sex"].display_data) == list(X["Sex"].fillna("missing"))


def test_compare_command_selects_rows_and_protects_the_data_file(titanic, tmp_path, capsys):
    data_path = tmp_path / "people.csv"
    output_path = tmp_path / "out.json"
    titanic[["PassengerId", "Sex", "Age", "Survived"]].iloc[100:200].to_csv(data_path, index=False)
    command = [
        "compare",
        str(data_path),
        "--target",
        "Survived",
        "--bootstrap",
        "0",
        "--seeds",
        "2",
    ]

    row_options = ["--id", "PassengerId", "--row", "150", "--row", "101"]
    assert main([*command, *row_options, "-o", str(output_path)]) == 0
    assert [row["id"] for row in json.loads(output_path.read_text())["rows"]] == [150, 101]
    assert main([*command, "--rows", "3"]) == 0
    assert len(re.findall(r"^Row \d+: the model predicts", capsys.readouterr().out, re.M)) == 3
    assert main([*command, "-o", str(data_path)]) == 1
    assert "would replace the data file" in capsys.readouterr().err
