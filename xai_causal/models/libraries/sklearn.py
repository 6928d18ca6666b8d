"""scikit-learn adapter, which extracts the structure of trees and linear models."""

from functools import partial
from typing import Any

import numpy as np

from xai_causal.models.adapter import ModelAdapter
from xai_causal.models.structure import ModelStructure, Tree, to_float_matrix

_to_float32_matrix = partial(to_float_matrix, dtype=np.float32)
_BITSET_SPLIT = 1  # in `tree_.split_kind`: -1 is a leaf, 0 a numeric split, 2 a hashed split


class SklearnAdapter(ModelAdapter):
    def extract_structure(self) -> ModelStructure | None:
        model = self.estimator
        base_names = {base_class.__name__ for base_class in type(model).__mro__}
        if "BaseDecisionTree" in base_names:
            return _read_trees(model, [model])
        if "BaseForest" in base_names:
            return _read_trees(model, model.estimators_)
        if "BaseGradientBoosting" in base_names:
            trees = [
                _convert_tree(tree, output_index)
                for stage in model.estimators_
                for output_index, tree in enumerate(stage)
            ]
            return ModelStructure(_to_float32_matrix, trees)
        if "BaseHistGradientBoosting" in base_names:
            trees = [
                _convert_histogram_tree(tree, output_index)
                for stage in model._predictors
                for output_index, tree in enumerate(stage)
            ]
            if model._preprocessor is None:
                return ModelStructure(trees=trees)
            return ModelStructure(model._preprocessor.transform, trees)
        if hasattr(model, "coef_"):
            return ModelStructure(weights=np.atleast_2d(to_float_matrix(model.coef_)).T)
        return None


def _read_trees(model: Any, estimators: list[Any]) -> ModelStructure | None:
    """Return None for hashed categorical splits, which list no categories."""
    if any((estimator.tree_.split_kind > _BITSET_SPLIT).any() for estimator in estimators):
        return None
    trees = list(map(_convert_tree, estimators))
    if model.is_categorical_ is None:
        return ModelStructure(_to_float32_matrix, trees)
    return ModelStructure(partial(_encode_categories, model), trees)


def _encode_categories(model: Any, features: Any) -> np.ndarray:
    """The model's preprocessor moves categorical columns first; its trees use the input order."""
    encoded = _to_float32_matrix(model._preprocessor.transform(features))
    encoded_order = np.argsort(~model.is_categorical_, kind="stable")
    return encoded[:, np.argsort(encoded_order)]


def _convert_tree(estimator: Any, output_index: int = 0) -> Tree:
    tree = estimator.tree_
    bitsets = tree.__getstate__()["nodes"]["left_cat_bitset"]
    left_categories = {
        node: np.flatnonzero(np.unpackbits(bitsets[node].view("u1"), bitorder="little")).tolist()
        for node in np.flatnonzero(tree.split_kind == _BITSET_SPLIT).tolist()
    }
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        values=tree.value.reshape(tree.node_count, -1),
        output_index=output_index,
        left_categories=left_categories,
    )


def _convert_histogram_tree(predictor: Any, output_index: int) -> Tree:
    nodes = predictor.nodes
    bits = np.unpackbits(predictor.raw_left_cat_bitsets.view("u1"), axis=1, bitorder="little")
    categorical_nodes = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"] & 1).tolist()
    return Tree(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"][:, None],
        output_index=output_index,
        left_categories={
            node: np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist()
            for node in categorical_nodes
        },
    )


create_adapter = SklearnAdapter
