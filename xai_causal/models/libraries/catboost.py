"""CatBoost adapter. A `catboost.train` model predicts raw margins; its loss implies the link."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xai_causal.models.adapter import DeclaredOutput, ModelAdapter
from xai_causal.models.scale import Link
from xai_causal.models.structure import ModelStructure, Tree, to_float_matrix

_LINK_BY_LOSS: dict[str, Link] = {
    "Logloss": "sigmoid",
    "CrossEntropy": "sigmoid",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "sigmoid",
    "Poisson": "exp",
    "Tweedie": "exp",
}


class _Split(NamedTuple):
    feature_index: int
    threshold: float
    missing_left: bool


class _CategoricalSplit(NamedTuple):
    """A split whose outcome is a binary feature, read from one bit of a tree's leaf index."""

    feature_index: int
    tree_index: int
    bit_index: int


class CatBoostAdapter(ModelAdapter):
    def get_feature_names(self) -> list[str]:
        names = super().get_feature_names()
        return [] if names == list(map(str, range(len(names)))) else names

    def get_feature_count(self) -> int | None:
        return len(self.estimator.feature_names_ or ()) or None

    def get_declared_output(self) -> DeclaredOutput:
        if type(self.estimator).__name__ != "CatBoost" or not self.estimator.is_fitted():
            return super().get_declared_output()
        link = _LINK_BY_LOSS.get(self.estimator.get_all_params()["loss_function"].partition(":")[0])
        if link in (None, "exp"):
            return DeclaredOutput("numbers", link=link)
        return DeclaredOutput("probabilities", self.estimator.classes_, link)

    def extract_structure(self) -> ModelStructure | None:
        """Return trees over the numeric features and one binary feature per categorical split."""
        with TemporaryDirectory() as directory:
            path = Path(directory, "model.json")
            self.estimator.save_model(str(path), format="json")
            model = json.loads(path.read_bytes())
        if "oblivious_trees" not in model:
            return None
        numeric_features = model["features_info"].get("float_features", [])
        categorical_splits: dict[int, _CategoricalSplit] = {}

        def convert_split(split: dict[str, Any], tree_index: int, bit_index: int) -> _Split:
            if split["split_type"] == "FloatFeature":
                index = split["float_feature_index"]
                missing_left = numeric_features[index]["nan_value_treatment"] != "AsTrue"
                return _Split(index, float(np.float32(split["border"])), missing_left)
            next_index = len(numeric_features) + len(categorical_splits)
            categorical_split = categorical_splits.setdefault(
                split["split_index"], _CategoricalSplit(next_index, tree_index, bit_index)
            )
            return _Split(categorical_split.feature_index, threshold=0.5, missing_left=True)

        trees = []
        for tree_index, tree in enumerate(model["oblivious_trees"]):
            splits = [
                convert_split(split, tree_index, bit_index)
                for bit_index, split in enumerate(tree["splits"] or ())
            ]
            trees.append(_convert_oblivious_tree(splits, tree["leaf_values"]))
        numeric_indices = [feature["flat_feature_index"] for feature in numeric_features]
        to_matrix = partial(
            _to_feature_matrix, self.estimator, numeric_indices, list(categorical_splits.values())
        )
        return ModelStructure(to_matrix, trees)


def _convert_oblivious_tree(splits: list[_Split], leaf_values: list[float]) -> Tree:
    """Expand an oblivious tree, in which split i gives bit i of the leaf index."""
    leaf_count = 1 << len(splits)
    nodes = np.arange(2 * leaf_count - 1)
    split_by_depth = [*reversed(splits), _Split(0, 0.0, True)]  # the last is a filler for leaves
    node_counts = 1 << np.arange(len(split_by_depth))
    feature_indices, thresholds, missing_left = zip(*split_by_depth, strict=True)
    return Tree(
        left=np.where(nodes < leaf_count - 1, 2 * nodes + 1, -1),
        right=2 * nodes + 2,
        feature=np.repeat(feature_indices, node_counts),
        threshold=np.repeat(thresholds, node_counts),
        missing_left=np.repeat(missing_left, node_counts),
        values=np.pad(np.reshape(leaf_values, (leaf_count, -1)), [(leaf_count - 1, 0), (0, 0)]),
    )


def _to_feature_matrix(
    model: Any,
    numeric_indices: list[int],
    categorical_splits: list[_CategoricalSplit],
    model_input: Any,
) -> np.ndarray:
    model_input = model_input.toarray() if hasattr(model_input, "toarray") else model_input
    numeric_matrix = to_float_matrix(pd.DataFrame(model_input).iloc[:, numeric_indices], np.float32)
    if not categorical_splits:
        return numeric_matrix
    _, tree_indices, bit_indices = np.array(categorical_splits).T
    return np.hstack(
        [numeric_matrix, model.calc_leaf_indexes(model_input)[:, tree_indices] >> bit_indices & 1]
    )


create_adapter = CatBoostAdapter
