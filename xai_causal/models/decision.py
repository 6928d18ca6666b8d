"""The decision rule that maps a model's scores to a predicted class."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from xai_causal.errors import XaiCausalError
from xai_causal.models.adapter import get_final_estimator
from xai_causal.models.outputs import find_class_index
from xai_causal.models.scale import Scale, from_scale, to_scale
from xai_causal.models.wrapper import ModelWrapper


@dataclass(frozen=True)
class DecisionRule:
    """A threshold or argmax rule. `class_labels` holds the class labels.

    With a threshold there are two classes, and the second is predicted at or above it.
    A regression has the classes "below" and "above".
    """

    task: Literal["binary", "multiclass", "regression"]
    class_labels: tuple[Any, ...]
    threshold: float | None = None
    has_user_threshold: bool = False
    scale: Scale | None = None  # the scale of scores and threshold; None is the model's own
    has_margin_scores: bool = False  # whether the scores are margins, unrelated to probabilities

    @property
    def has_probability_scores(self) -> bool:
        """Whether the scores lie between 0 and 1."""
        return self.task != "regression" and self.scale != "log-odds" and not self.has_margin_scores

    @property
    def scale_name(self) -> str:
        if self.scale:
            return self.scale
        if self.task == "regression":
            return "value"
        return "margin" if self.has_margin_scores else "probability"

    def to_class_effects(self, effects: np.ndarray) -> np.ndarray:
        """Convert changes in the output to changes in the score of each class."""
        return effects if self.threshold is None else effects * np.array([-0.5, 0.5])

    def compute_class_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return one score per class, in output units. The highest is the predicted class."""
        return self.to_class_effects(outputs - (self.threshold or 0.0))

    def compute_margin(self, outputs: np.ndarray) -> np.ndarray:
        """Return the difference between the two highest class scores."""
        ranked = np.sort(self.compute_class_scores(outputs), axis=-1)
        return ranked[..., -1] - ranked[..., -2]

    def select_class_index(self, outputs: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return outputs.argmax(axis=-1)
        return (outputs[..., 0] >= self.threshold).astype(int)

    def predict_class_indices(
        self, model: ModelWrapper, rows: pd.DataFrame, outputs: np.ndarray
    ) -> np.ndarray:
        """Return each row's class index: the model's own label, unless the user set a threshold."""
        follows_scores = model.predicts_argmax and (self.compute_margin(outputs) > 1e-6).all()
        if self.has_user_threshold or follows_scores:
            return self.select_class_index(outputs)
        class_indices = model.predict_class_indices(rows)
        if class_indices is None:
            return self.select_class_index(outputs)
        if self.threshold is None:
            return class_indices
        return (class_indices == model.output_spec.positive_index).astype(int)

    def get_output_index(self, class_index: int) -> int:
        """Return the index of the output that scores a row predicted as `class_index`."""
        return class_index if self.threshold is None else 0

    def resolve_output_index(self, label: Any, *, default: int) -> int:
        """Return the index of the output that scores the class `label`."""
        if self.task == "multiclass":
            return default if label is None else find_class_index(label, self.class_labels)
        if label is not None:
            raise XaiCausalError(f"`of` requires more than two classes, got task {self.task!r}.")
        return 0

    def get_prediction(self, class_index: int, score: float) -> Any:
        if self.task == "regression":
            return float(from_scale(score, self.scale))
        return self.class_labels[class_index]

    def get_scored_class(self, class_index: int) -> Any:
        """Return the class that the score refers to, or None for a regression."""
        return {"binary": self.class_labels[1], "multiclass": self.class_labels[class_index]}.get(
            self.task
        )

    def list_display_scores(self, output: np.ndarray) -> list[float]:
        """Return a row's score for each class. The first of two mirrors the second."""
        if self.threshold is None:
            return output.tolist()
        score = float(output[0])
        if self.task == "regression":
            return [2 * self.threshold - score, score]
        midpoint = 0.5 if self.has_probability_scores else 0.0
        return [2 * midpoint - score, score]


def infer_decision_rule(
    model: ModelWrapper, rows: pd.DataFrame, outputs: np.ndarray, threshold: float | None
) -> DecisionRule:
    """Return the rule for `threshold`, by default the model's own or a regression's mean output."""
    spec = model.output_spec
    set_by_user = threshold is not None
    has_margins = spec.output_kind == "margins"
    if threshold is not None and not np.isfinite(threshold):
        raise XaiCausalError(f"threshold must be a finite number, got {threshold}.")
    if not spec.classes:
        scaled_threshold = outputs.mean() if threshold is None else to_scale(threshold, spec.scale)
        return DecisionRule(
            task="regression",
            class_labels=("below", "above"),
            threshold=float(scaled_threshold),
            has_user_threshold=set_by_user,
            scale=spec.scale,
        )
    if spec.positive_index is None:
        if set_by_user:
            raise XaiCausalError(f"threshold needs two classes, got {len(spec.classes)}.")
        return DecisionRule(
            "multiclass", spec.classes, scale=spec.scale, has_margin_scores=has_margins
        )
    if threshold is None:
        threshold = _infer_model_threshold(model, rows, from_scale(outputs[:, 0], spec.scale))
    elif spec.output_kind == "labels":
        raise XaiCausalError("threshold needs probabilities, but the model returns only labels.")
    elif not (0 < threshold < 1 or has_margins):
        raise XaiCausalError(f"threshold must lie between 0 and 1, got {threshold}.")
    return DecisionRule(
        task="binary",
        class_labels=(spec.classes[1 - spec.positive_index], spec.classes[spec.positive_index]),
        threshold=float(to_scale(threshold, spec.scale)),
        has_user_threshold=set_by_user,
        scale=spec.scale,
        has_margin_scores=has_margins,
    )


def _infer_model_threshold(model: ModelWrapper, rows: pd.DataFrame, scores: np.ndarray) -> float:
    """Return the threshold that best reproduces the model's labels, preferring a declared one."""
    has_margins = model.output_spec.output_kind == "margins"
    midpoint = 0.0 if has_margins else 0.5
    class_indices = model.predict_class_indices(rows)
    if class_indices is None:
        return midpoint
    is_positive = class_indices == model.output_spec.positive_index
    estimator = get_final_estimator(model.source)
    declared = getattr(estimator, "best_threshold_", getattr(estimator, "threshold", None))
    candidates = [midpoint]
    if isinstance(declared, float | np.floating) and (0 < declared < 1 or has_margins):
        candidates = [float(declared), 2 * midpoint - float(declared), midpoint]
    negative_count = int((~is_positive).sum())
    if 0 < negative_count < len(is_positive):
        boundary_scores = np.sort(scores)[negative_count - 1 : negative_count + 1]
        candidates.append(float(boundary_scores.mean()))

    def count_errors(threshold: float) -> int:
        return int(np.sum(((scores > threshold) != is_positive) & (scores != threshold)))

    return min(candidates, key=count_errors)
