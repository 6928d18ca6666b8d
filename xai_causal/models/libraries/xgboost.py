"""XGBoost adapter. A Booster's objective determines its output kind."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import xgboost

from xai_causal.models.adapter import DeclaredOutput, ModelAdapter
from xai_causal.models.structure import ModelStructure, Tree, encode_categories, to_float_matrix

_OUTPUT_BY_OBJECTIVE = {
    "binary:logistic": DeclaredOutput("probabilities"),
    "binary:logitraw": DeclaredOutput("probabilities", link="sigmoid"),
    "binary:hinge": DeclaredOutput("margins"),
    "multi:softprob": DeclaredOutput("probabilities"),
    "multi:softmax": DeclaredOutput("probabilities", link="softmax"),
    "reg:logistic": DeclaredOutput(),  # used for both proportions and classes
}


class XGBoostAdapter(ModelAdapter):
    @property
    def booster(self) -> Any:
        return self.estimator.get_booster()

    def get_missing_value(self) -> float | None:
        missing = getattr(self.estimator, "missing", None)
        return None if missing is None or np.isnan(missing) else float(missing)

    def get_native_categories(
        self, names: Sequence[str | None], text_columns: Collection[str]
    ) -> dict[int, list[Any]]:
        indices = [
            index
            for index, feature_type in enumerate(self.booster.feature_types or [])
            if feature_type == "c"
        ]
        stored: list[Any] = []
        if indices:
            categories = self.booster.get_categories(export_to_arrow=True)
            stored = [] if categories.empty() else categories.to_arrow()
        return {index: stored[index][1].to_pylist() if stored else [] for index in indices}

    def extract_structure(self) -> ModelStructure | None:
        booster = self.booster
        if booster is not self.estimator and (best_iteration := booster.attr("best_iteration")):
            booster = booster[
                : int(best_iteration) + 1
            ]  # a bare Booster predicts with all its trees
        ensemble = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        model = ensemble["model"]
        levels = list(self.get_native_categories((), ()).values())
        missing_value = self.get_missing_value()
        to_matrix = partial(_to_feature_matrix, levels=levels, missing_value=missing_value)
        if "trees" not in model:
            weights = np.reshape(model["weights"], (booster.num_features() + 1, -1))
            return ModelStructure(to_matrix, weights=weights[:-1])
        tree_weights = model.get("weight_drop") or [1.0] * len(model["trees"])
        return ModelStructure(
            to_matrix,
            list(map(_convert_tree, model["trees"], model["tree_info"], tree_weights, strict=True)),
        )


class XGBoostBoosterAdapter(XGBoostAdapter):
    @property
    def booster(self) -> Any:
        return self.estimator

    @cached_property
    def _learner_config(self) -> dict[str, Any]:
        return json.loads(self.booster.save_config())["learner"]

    @property
    def may_have_custom_objective(self) -> bool:  # type: ignore[override]
        """A Booster trained with `obj=` reports the default objective."""
        return self._learner_config["objective"]["name"] == "reg:squarederror"

    def get_feature_count(self) -> int:
        return self.booster.num_features()

    def get_declared_output(self) -> DeclaredOutput:
        return _OUTPUT_BY_OBJECTIVE.get(
            self._learner_config["objective"]["name"], DeclaredOutput("numbers")
        )

    def get_method(self, name: str) -> Callable[[Any], Any]:
        objective = self._learner_config["objective"]["name"]
        predicts_labels = objective in ("binary:hinge", "multi:softmax")
        return partial(self._predict_rows, margin=predicts_labels and name != "predict")

    def _predict_rows(self, rows: Any, *, margin: bool) -> Any:
        if self._learner_config["gradient_booster"]["name"] == "gblinear":
            return self.booster.predict(xgboost.DMatrix(rows), output_margin=margin)
        return self.booster.inplace_predict(rows, predict_type="margin" if margin else "value")


def _to_feature_matrix(
    model_input: Any, levels: list[list[Any]], missing_value: float | None
) -> np.ndarray:
    matrix = to_float_matrix(encode_categories(model_input, levels), np.float32)
    if hasattr(model_input, "tocoo"):  # XGBoost treats absent sparse entries as missing
        stored = model_input.tocoo()
        dense_matrix = np.full(matrix.shape, np.nan)
        dense_matrix[stored.row, stored.col] = matrix[stored.row, stored.col]
        matrix = dense_matrix
    if missing_value is None:
        return matrix
    return np.where(matrix == np.float32(missing_value), np.nan, matrix)


def _convert_tree(tree: dict[str, Any], output_index: int, weight: float) -> Tree:
    left = np.array(tree["left_children"])
    right = np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    values = conditions[:, None]
    if "leaf_weights" in tree:  # `multi_output_tree`: a leaf's `right` is its index in this table
        leaf_values = np.array(tree["leaf_weights"], dtype=np.float32).astype(float)
        leaf_values = leaf_values.reshape(-1, int(tree["tree_param"]["size_leaf_vector"]))
        values = leaf_values[np.where(left < 0, right, 0)]
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    categories = (tree["categories"][start : start + size] for start, size in spans)
    is_categorical = np.array(tree["split_type"], dtype=bool)  # the listed categories go right
    return Tree(
        left=np.where(is_categorical, right, left),
        right=np.where(is_categorical, left, right),
        feature=np.array(tree["split_indices"]),
        threshold=np.nextafter(conditions, -np.inf),  # a value equal to it goes right
        missing_left=np.array(tree["default_left"], dtype=bool) ^ is_categorical,
        values=weight * values,
        output_index=output_index,
        left_categories=dict(zip(tree["categories_nodes"], categories, strict=True)),
    )


def create_adapter(source: Any) -> ModelAdapter:
    adapter = XGBoostAdapter(source)
    return (
        XGBoostBoosterAdapter(source) if isinstance(adapter.estimator, xgboost.Booster) else adapter
    )
