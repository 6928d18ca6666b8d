"""Measure the size of arguments, the coverage of the top three, and their stability."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from scipy.cluster.hierarchy import fcluster
from sklearn.model_selection import train_test_split

import xai_causal as xc
from benchmarks.cases import convert_to_categories, fit_lightgbm, load_dataset, subsample_rows
from benchmarks.measurement import format_table

ROW_COUNT = 100
RETRAINED_MODEL_COUNT = 3
DATASETS = ("Telco", "Ames", "Adult", "attrition", "German credit")
SHAP_CLUSTERING_CUTOFF = 0.5  # the default of shap's bar plot

type Grouping = Callable[[xc.Explanation], Sequence[set[str]]]


def run_benchmark(data_directory: Path) -> str:
    grouping_rows = []
    accuracy_rows = []
    for name in DATASETS:
        X, y = load_dataset(name, data_directory)
        X = convert_to_categories(X)
        grouping_rows.append([name, *_evaluate_groupings(X, y)])
        if name != "Ames":  # a regression has no accuracy
            accuracy_rows.append([name, *_evaluate_dissent(X, y)])
    metric_names = [
        f"{metric}, {grouping}"
        for metric in ("top three cover", "same lead")
        for grouping in ("facts", "shap's clusters", "arguments")
    ]
    grouping_header = ["table", *metric_names, "text changes without edges"]
    accuracy_header = ["table", "rows with dissent", "model right", "on other rows as near"]
    table_names = ("Telco", "Ames", "breast cancer")
    tables = {name: load_dataset(name, data_directory) for name in table_names}
    size_rows = [[name, *_evaluate_sizes(X, y)] for name, (X, y) in tables.items()]
    size_header = ["table", "columns", "largest argument", "top three cover"]
    return "\n".join(
        [
            format_table(size_header, size_rows),
            format_table(grouping_header, grouping_rows),
            format_table(accuracy_header, accuracy_rows),
        ]
    )


def _evaluate_sizes(X: pd.DataFrame, y: pd.Series) -> list[object]:
    X = convert_to_categories(X)
    explainer = xc.Explainer(fit_lightgbm(X, y), discovery={"bootstrap": 0}).fit(X, y)
    explanations = explainer.explain_many(X.sample(ROW_COUNT, random_state=0))
    max_size = max(len(group) for item in explanations for group in _get_argument_groups(item))
    coverage = np.mean([_compute_top_coverage(item, _get_argument_groups) for item in explanations])
    return [X.shape[1], max_size, f"{coverage:.0%}"]


def _get_argument_groups(explanation: xc.Explanation) -> list[set[str]]:
    return [set(argument.facts) for argument in explanation.arguments]


def _evaluate_groupings(X: pd.DataFrame, y: pd.Series) -> list[str]:
    rows = X.sample(ROW_COUNT, random_state=0)
    model = fit_lightgbm(X, y)
    explainer = xc.Explainer(model).fit(X, y)
    explanations = explainer.explain_many(rows)
    retrained_pairs: list[tuple[xc.Explanation, xc.Explanation]] = []
    for seed in range(RETRAINED_MODEL_COUNT):
        retrained_model = fit_lightgbm(*subsample_rows(X, y, seed))
        retrained_explainer = xc.Explainer(retrained_model, graph=explainer.graph_).fit(X, y)
        retrained_pairs += zip(explanations, retrained_explainer.explain_many(rows), strict=True)

    clusters = _compute_shap_clusters(X, y)
    groupings: list[Grouping] = [
        lambda explanation: [{attribution.column} for attribution in explanation.facts],
        lambda _: clusters,
        _get_argument_groups,
    ]
    coverages = [
        np.mean([_compute_top_coverage(explanation, grouping) for explanation in explanations])
        for grouping in groupings
    ]
    stabilities = [
        np.mean([_has_same_top_feature(*pair, grouping) for pair in retrained_pairs])
        for grouping in groupings
    ]

    edgeless_explainer = xc.Explainer(model, graph=replace(explainer.graph_, edges=())).fit(X, y)
    edgeless_pairs = zip(explanations, edgeless_explainer.explain_many(rows), strict=True)
    changed_fraction = np.mean(
        [original.to_text() != edgeless.to_text() for original, edgeless in edgeless_pairs]
    )
    return [f"{fraction:.0%}" for fraction in (*coverages, *stabilities, changed_fraction)]


def _rank_groups(explanation: xc.Explanation, grouping: Grouping) -> list[tuple[float, set[str]]]:
    """Return (absolute summed direct effect, features) for each group, largest first."""
    direct_effects = explanation.reasons["direct"].to_dict()
    weighted_groups = [
        (abs(sum(direct_effects.get(feature, 0) for feature in group)), group)
        for group in grouping(explanation)
    ]
    return sorted(weighted_groups, key=lambda item: -item[0])


def _compute_top_coverage(explanation: xc.Explanation, grouping: Grouping) -> float:
    """Return the fraction of the direct effects' L1 norm that the top three groups cover."""
    top_weight = sum(weight for weight, _ in _rank_groups(explanation, grouping)[:3])
    return top_weight / explanation.reasons["direct"].abs().sum()


def _has_same_top_feature(
    original: xc.Explanation, retrained: xc.Explanation, grouping: Grouping
) -> bool:
    """Return whether the top feature of the top group remains in the top group."""
    _, original_group = _rank_groups(original, grouping)[0]
    _, retrained_group = _rank_groups(retrained, grouping)[0]
    features = (attribution.column for attribution in original.facts)
    top_feature = next(feature for feature in features if feature in original_group)
    return top_feature in retrained_group


def _compute_shap_clusters(X: pd.DataFrame, y: pd.Series) -> list[set[str]]:
    rows = X.sample(min(len(X), 1500), random_state=0)
    encoded = rows.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    target = y[rows.index] if y.nunique() > 10 else pd.factorize(y[rows.index])[0]
    with warnings.catch_warnings(action="ignore"):  # shap warns about uninformative columns
        linkage = shap.utils.hclust(encoded.fillna(-1), np.asarray(target))
    labels = fcluster(linkage, SHAP_CLUSTERING_CUTOFF, "distance")
    return [set(X.columns[labels == label]) for label in set(labels)]


def _evaluate_dissent(X: pd.DataFrame, y: pd.Series) -> list[object]:
    """Compare the test accuracy on rows with dissent against other rows in the same score bin."""
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=min(len(X) // 2, 3000), random_state=0
    )
    explainer = xc.Explainer(fit_lightgbm(X_train, y_train)).fit(X_train, y_train)
    explanations = explainer.explain_many(X_test)
    results = pd.DataFrame(
        {
            "has_dissent": [explanation.dissent is not None for explanation in explanations],
            "is_correct": [explanation.prediction for explanation in explanations] == y_test,
            "score_bin": [int(explanation.score * 10) for explanation in explanations],
        }
    )
    dissent_rows = results[results.has_dissent]
    accuracy_by_bin = results[~results.has_dissent].groupby("score_bin").is_correct.mean()
    matched_accuracy = dissent_rows.score_bin.map(accuracy_by_bin).mean()
    return [len(dissent_rows), f"{dissent_rows.is_correct.mean():.0%}", f"{matched_accuracy:.0%}"]
