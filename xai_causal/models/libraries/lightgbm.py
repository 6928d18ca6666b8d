"""LightGBM adapter. A Booster's objective determines its output kind."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from xai_causal.models.adapter import DeclaredOutput, ModelAdapter
from xai_causal.models.structure import ModelStructure, Tree, encode_categories, to_float_matrix

_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM's `kZeroThreshold`


class LightGBMAdapter(ModelAdapter):
    @property
    def booster(self) -> Any:
        return getattr(self.estimator, "booster_", self.estimator)

    def get_feature_count(self) -> int | None:
        return self.estimator.num_feature() if self._is_native else super().get_feature_count()

    def get_declared_output(self) -> DeclaredOutput:
        if not self._is_native:
            return super().get_declared_output()
        objective = self.booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
        if objective in ("binary", "multiclass", "multiclassova"):
            return DeclaredOutput("probabilities")
        return DeclaredOutput(None if objective in ("custom", "cross_entropy") else "numbers")

    def get_native_categories(
        self, names: Sequence[str | None], text_columns: Collection[str]
    ) -> dict[int, list[Any]] | None:
        # LightGBM stores category levels in column order, without column names.
        # Its list of categorical features omits ordered categoricals.
        levels = self.booster.pandas_categorical or []
        params = self.booster.params
        categorical_features = params.get("categorical_column") or params.get(
            "categorical_feature", []
        )
        indices = [index for index in categorical_features if isinstance(index, int)]
        if len(indices) != len(levels):
            indices = [
                index
                for index, name in enumerate(names)
                if index in indices or name in text_columns
            ]
        if len(indices) == len(levels):
            return dict(zip(indices, levels, strict=True))
        return None if levels else {}

    def extract_structure(self) -> ModelStructure | None:
        model = self.booster.dump_model()
        nodes_by_tree = [_list_nodes(tree["tree_structure"]) for tree in model["tree_info"]]
        nodes = list(chain.from_iterable(nodes_by_tree))
        if any(node.get("leaf_coeff") for node in nodes):  # `linear_tree`
            return None
        output_count = model["num_tree_per_iteration"]
        trees = [
            _convert_tree(tree_nodes, index % output_count)
            for index, tree_nodes in enumerate(nodes_by_tree)
        ]
        zero_splits = (node for node in nodes if node.get("missing_type") == "Zero")
        to_matrix = partial(
            _to_feature_matrix,
            levels=self.booster.pandas_categorical or [],
            zero_as_missing_indices=sorted({node["split_feature"] for node in zero_splits}),
        )
        return ModelStructure(to_matrix, trees)

    @property
    def _is_native(self) -> bool:
        return hasattr(self.estimator, "dump_model")


def _to_feature_matrix(
    model_input: Any, levels: list[list[Any]], zero_as_missing_indices: list[int]
) -> np.ndarray:
    matrix = to_float_matrix(encode_categories(model_input, levels))
    is_zero_as_missing = np.zeros(matrix.shape[1], dtype=bool)
    is_zero_as_missing[zero_as_missing_indices] = True
    return np.where(is_zero_as_missing & (np.abs(matrix) <= _ZERO_THRESHOLD), np.nan, matrix)


def _list_nodes(root: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the nodes of a tree in breadth-first order."""
    nodes = [root]
    for node in nodes:  # the loop appends to `nodes`
        if "leaf_value" not in node:
            nodes += [node["left_child"], node["right_child"]]
    return nodes


def _convert_tree(nodes: list[dict[str, Any]], output_index: int) -> Tree:
    records = []  # per node: left, right, feature, threshold, missing_left, values
    left_categories = {}
    left = 1  # the index of the next split's left child
    for index, node in enumerate(nodes):
        if "leaf_value" in node:
            records.append((-1, -1, 0, 0.0, False, [node["leaf_value"]]))
            continue
        threshold = node["threshold"]
        missing_left = node["default_left"]
        if node["decision_type"] == "==":
            left_categories[index] = list(map(int, threshold.split("||")))
            threshold = 0.0
            missing_left = False
        elif node["missing_type"] == "None":  # without NaN in training, NaN is treated as zero
            missing_left = threshold >= 0
        records.append((left, left + 1, node["split_feature"], threshold, missing_left, [0.0]))
        left += 2
    node_arrays = map(np.array, zip(*records, strict=True))
    return Tree._make([*node_arrays, output_index, left_categories])


create_adapter = LightGBMAdapter
