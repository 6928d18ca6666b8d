"""Reproduce the figures of "Causal Discovery for Explainable AI: A Dual-Encoding Approach", and
check its claims against the results.

The paper specifies no data split, hyperparameters or imputation. The choices in this script are
not tuned to its figures.
"""

import argparse
import io
from collections import deque
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.utils.cit import CIT
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, plot_tree

import xai_causal as xc

TARGET = "Survived"
COLUMNS = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]
CUTS = {"Age": [6.5], "Fare": [7.133, 10.481, 74.375], "SibSp": [0], "Parch": [0]}
ENCODINGS = ("drop-first", "drop-last")
TOP_FEATURES = ["Sex", "Pclass", "Age"]
ALPHA = 0.01


class Claim(NamedTuple):
    """A statement from the paper, the reproduced result, and whether the two agree."""

    statement: str
    result: str
    holds: bool


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", nargs="?", type=Path, default=Path("output/paper"))
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)

    table = pd.read_csv(Path(__file__).with_name("titanic.csv"))[[*COLUMNS, TARGET]]
    table = table.fillna({"Age": table["Age"].median(), "Embarked": table["Embarked"].mode()[0]})
    # The models receive ordinal codes in alphabetical order: female is 0 and male is 1.
    codes = {name: table[name].astype("category").cat.codes for name in ("Sex", "Embarked")}
    X = table[COLUMNS].assign(**codes)
    y = table[TARGET]

    graph = xc.discover(table, TARGET, alpha=ALPHA, refine=False, cuts=CUTS)
    for encoding in ENCODINGS:
        svg = graph.to_svg(by="value", encoding=encoding)
        (output_directory / f"figure1-{encoding}.svg").write_text(svg, encoding="utf-8")
    (output_directory / "figure2-merged.svg").write_text(graph.to_svg(by="value"), encoding="utf-8")

    claims = [
        *check_encoding_claims(graph),
        check_fare_claim(graph, table),
        *check_merged_graph_claims(graph),
        *check_tree_claims(X, y, output_directory / "figure3-tree.png"),
        *check_forest_claims(X, y, output_directory / "figure4-shap.png"),
    ]
    lines = ["| The paper | Our result | Holds |", "|---|---|---|"]
    for claim in claims:
        lines.append(f"| {claim.statement} | {claim.result} | {'yes' if claim.holds else 'no'} |")
    text = "\n".join(lines) + "\n"
    (output_directory / "claims.md").write_text(text, encoding="utf-8")
    print(f"{text}\nWrote the figures and claims.md in {output_directory}/")


def get_edges_to_target(graph, column, encoding=None):
    edges = graph.value_edges(encoding)
    return edges[(edges["source_column"] == column) & (edges["target_column"] == TARGET)]


def check_encoding_claims(graph):
    for column, description, negative_levels in (
        ("Sex", "sex to survival, with males lower", {"Sex=male"}),
        ("Pclass", "class to survival, with higher classes higher", {"Pclass=3"}),
    ):
        results = []
        holds = True
        for encoding in ENCODINGS:
            edges = get_edges_to_target(graph, column, encoding)
            labels = [
                f"`{edge.source} {edge.mark}` r = {edge.r:+.2f}" for edge in edges.itertuples()
            ]
            results.append(f"{encoding}: {', '.join(labels) or 'no edge'}")
            has_expected_sign = edges["source"].isin(negative_levels) == (edges["r"] < 0)
            holds &= len(edges) > 0 and has_expected_sign.all()
        yield Claim(f"Both encodings link {description}", "; ".join(results), holds)


def check_fare_claim(graph, table):
    pairs = {frozenset(pair) for pair in graph.feature_edges()[["source", "target"]].to_numpy()}
    is_adjacent = {name: frozenset(["Fare", name]) in pairs for name in ("Pclass", TARGET)}
    phrases = [
        f"{'an' if has_edge else 'no'} edge to {name}" for name, has_edge in is_adjacent.items()
    ]
    result = f"Fare has {' and '.join(phrases)}."

    # The paper ran causal-learn's FCI, which tests fewer conditioning sets than xc.discover.
    dummies = pd.DataFrame(
        {
            name: bins.encode_values(table[column]) == level_index
            for column, bins in graph.bins.items()
            for level_index, name in enumerate(bins.names)
            if level_index > 0  # drop-first encoding
        },
        dtype=float,
    )
    get_index = dummies.columns.get_loc
    target_index = get_index(graph.bins[TARGET].names[-1])
    with redirect_stdout(io.StringIO()):
        marks = fci(dummies.to_numpy(), alpha=ALPHA, show_progress=False)[0].graph
    conditioning_set = [get_index(name) for name in ("Pclass=2", "Pclass=3", "Sex=male")]
    independence_test = CIT(dummies.to_numpy(), "fisherz")
    for name in graph.bins["Fare"].names[1:]:
        if marks[target_index, get_index(name)]:
            p_value = independence_test(get_index(name), target_index, conditioning_set)
            result += (
                f" causal-learn's own FCI links `{name}` to survival; given class and sex, "
                f"that link has p = {p_value:.2f}."
            )
    return Claim("Fare lies between class and survival", result, all(is_adjacent.values()))


def check_merged_graph_claims(graph):
    edges = graph.value_edges()
    node_count = sum(len(graph.bins[name].names) for name in COLUMNS)
    cross_edges = edges[edges["source_column"] != edges["target_column"]]
    connected_nodes = {*cross_edges["source"], *cross_edges["target"]}
    connected_nodes -= set(graph.bins[TARGET].names)
    yield Claim(
        "The merged graph has 17 feature nodes",
        f"{node_count}, of which {len(connected_nodes)} have an edge to another column",
        node_count == 17,
    )

    positive_count = (edges["r"] > 0).sum()
    negative_count = (edges["r"] < 0).sum()
    within_column_count = len(edges) - len(cross_edges)
    yield Claim(
        "It has 15 supportive and 17 opposing edges",
        f"{positive_count} and {negative_count}; "
        f"{within_column_count} of the opposing ones join levels of one column",
        (positive_count, negative_count) == (15, 17),
    )

    target_neighbors = [name for name in COLUMNS if len(get_edges_to_target(graph, name))]
    yield Claim(
        "Sex, Pclass and Age are central to survival",
        f"Edges to survival come from {', '.join(target_neighbors)}",
        set(TOP_FEATURES) <= set(target_neighbors),
    )


def check_accuracy_claim(name, model, X, y, claimed_accuracy):
    """Accept the paper's single accuracy if it lies within the range of five validation folds."""
    scores = cross_val_score(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0))
    return Claim(
        f"The {name} is {claimed_accuracy:.0%} accurate",
        f"{scores.mean():.1%} over five folds, from {scores.min():.1%} to {scores.max():.1%}",
        scores.min() <= claimed_accuracy <= scores.max(),
    )


def check_tree_claims(X, y, figure_path):
    grid = {"ccp_alpha": [0.005, 0.01, 0.02]}  # weaker pruning leaves a tree too large to draw
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grid)
    yield check_accuracy_claim("pruned tree", search, X, y, 0.82)

    tree = search.fit(X, y).best_estimator_
    plt.figure(figsize=(16, 8))
    names = ["Sex (male = 1)" if name == "Sex" else name for name in COLUMNS]
    classes = ["died", "survived"]
    plot_tree(tree, feature_names=names, class_names=classes, filled=True, impurity=False)
    save_figure(figure_path)

    depths = compute_first_split_depths(tree.tree_)
    order = list(depths)
    yield Claim(
        "The tree splits on Sex, then on Pclass and Age",
        ", ".join(f"{name} at depth {depth}" for name, depth in depths.items()),
        order[0] == "Sex" and set(order[:3]) == set(TOP_FEATURES),
    )


def compute_first_split_depths(tree):
    """Return the depth of each feature's first split, in breadth-first order."""
    depths = {}
    queue = deque([(0, 1)])
    while queue:
        node, depth = queue.popleft()
        if tree.feature[node] >= 0:
            depths.setdefault(COLUMNS[tree.feature[node]], depth)
            queue.append((tree.children_left[node], depth + 1))
            queue.append((tree.children_right[node], depth + 1))
    return depths


def check_forest_claims(X, y, figure_path):
    forest = RandomForestClassifier(min_samples_leaf=3, random_state=0)  # the built-in settings
    yield check_accuracy_claim("random forest", forest, X, y, 0.84)

    forest.fit(X, y)
    panels = {
        "shap's TreeExplainer": shap.TreeExplainer(forest)(X)[..., 1],
        "our direct effects": xc.Explainer(forest).fit(X, y).explain_many(X).to_shap(),
    }
    _, axes = plt.subplots(1, 2, figsize=(14, 5), layout="constrained")
    for axis, (name, values) in zip(axes, panels.items(), strict=True):
        shap.plots.beeswarm(values, ax=axis, plot_size=None, show=False)
        axis.set(title=f"By {name}", xlabel="Effect on the chance of survival")
        importances = pd.Series(np.abs(values.values).mean(axis=0), values.feature_names)
        importances = importances.nlargest(4)
        yield Claim(
            f"Sex, Pclass and Age top the SHAP summary (here by {name})",
            ", ".join(f"{column} {importance:.3f}" for column, importance in importances.items()),
            set(importances.index[:3]) == set(TOP_FEATURES),
        )
    save_figure(figure_path)


def save_figure(path):
    plt.savefig(path, dpi=110, bbox_inches="tight")
    plt.close()


if __name__ == "__main__":
    main()
