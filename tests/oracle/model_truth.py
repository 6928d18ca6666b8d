"""Scores, coalition values and Shapley values, computed by calling the real model."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

PROBABILITY_CLIP = 1e-7  # for a model with no raw margin, as docs/method.md states
SHAPLEY_MODEL_ROWS = 6_000  # per explained row, unless two replicates need more
COALITION_SAMPLE_SIZE = 80  # the documented number of background rows behind a sampled v(S)
MAIN_EFFECT_BACKGROUND_ROWS = 64  # with 8, interactions can flip the sign of a weak effect


@dataclass(eq=False)
class Case:
    """What a user knows: the table, the model and the settings that define a score."""

    X: pd.DataFrame
    y: pd.Series | None
    model: object
    scale: str | None = None
    threshold: float | None = None
    sample_weight: np.ndarray | None = None
    reference: pd.DataFrame | None = None
    outputs_labels_only: bool = False
    arrows: tuple = ()  # the (cause, effect) pairs that the user asserts
    settings: dict = field(default_factory=dict)
    _predictions_by_row: dict = field(default_factory=dict, init=False)

    @property
    def background(self):
        return self.X if self.reference is None else self.reference

    @property
    def weights(self):
        return np.ones(len(self.X)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def background_weights(self):
        weights = self.weights if self.reference is None else np.ones(len(self.reference))
        return weights / weights.sum()

    @property
    def classes(self):
        return list(getattr(self.model, "classes_", ()))

    @property
    def has_margins(self):
        has_probabilities = hasattr(self.model, "predict_proba")
        return bool(self.classes) and not (has_probabilities or self.outputs_labels_only)

    @property
    def has_probabilities(self):
        return bool(self.classes) and not self.has_margins

    @property
    def has_link(self):
        return self.scale in ("log", "log-odds")

    @cached_property
    def baseline(self):
        return self.background_weights @ self.compute_scores(self.background)

    @cached_property
    def score_threshold(self):
        """The threshold on the scale of the scores, or None for more than two classes."""
        if len(self.classes) > 2:
            return None
        if self.threshold is not None:
            return self.to_score(self.threshold)
        if not self.classes:
            return self.baseline[0]
        return 0.0 if self.has_margins else self.to_score(0.5)

    @cached_property
    def main_effects(self):
        """Each feature's partial dependence at each row of the table: (rows, outputs) by name."""
        row_count = len(self.X)
        rng = np.random.default_rng(0)
        others = np.repeat(rng.choice(row_count, MAIN_EFFECT_BACKGROUND_ROWS), row_count)
        own = np.tile(np.arange(row_count), MAIN_EFFECT_BACKGROUND_ROWS)
        other_rows = self.X.take(others).reset_index(drop=True)
        effects = {}
        for name in self.X:
            scores = self.compute_scores(other_rows.assign(**{name: self.X[name].array.take(own)}))
            effect = scores.reshape(MAIN_EFFECT_BACKGROUND_ROWS, row_count, -1).mean(axis=0)
            effects[name] = effect - effect.mean(axis=0)
        return effects

    def to_score(self, value):
        if self.scale == "log-odds":
            return logit(np.clip(value, PROBABILITY_CLIP, 1 - PROBABILITY_CLIP))
        return np.log(value) if self.scale == "log" else value

    def to_natural_scale(self, score):
        if self.scale == "log-odds":
            return expit(score)
        return np.exp(score) if self.scale == "log" else score

    def compute_scores(self, rows):
        """Return (rows, outputs). Two classes have one output, which is that of the second."""
        model = self.model
        is_binary = len(self.classes) == 2
        if not self.classes:
            return self.to_score(np.asarray(model.predict(rows), dtype=float))[:, None]
        has_raw_log_odds = is_binary and hasattr(model, "decision_function")
        if self.has_margins or (self.scale == "log-odds" and has_raw_log_odds):
            return model.decision_function(rows).reshape(len(rows), -1)
        if self.outputs_labels_only:
            outputs = np.equal.outer(model.predict(rows), model.classes_).astype(float)
        else:
            outputs = model.predict_proba(rows)
        return self.to_score(outputs[:, 1:] if is_binary else outputs)

    def compute_claim_margins(self, scores):
        """Return by how much each claim beats its best rival, which is negative if it loses."""
        if self.score_threshold is None:
            return {
                label: scores[index] - np.delete(scores, index).max()
                for index, label in enumerate(self.classes)
            }
        low_claim, high_claim = self.classes or ("below", "above")
        excess = scores[0] - self.score_threshold
        return {high_claim: excess, low_claim: -excess}

    def predict_row(self, row):
        """Return the claim and the scores of a frame of length 1."""
        key = repr(row.to_numpy().tolist())
        if key not in self._predictions_by_row:
            scores = self.compute_scores(row)[0]
            if self.classes and self.threshold is None:
                claim = self.model.predict(row)[0]
            else:
                margins = self.compute_claim_margins(scores)
                claim = max(margins, key=margins.get)
            self._predictions_by_row[key] = claim, scores
        return self._predictions_by_row[key]

    def get_output_index(self, label):
        return self.classes.index(label) if len(self.classes) > 2 else 0


class RowTruth:
    """The true figures of one row, which is a frame of length 1."""

    def __init__(self, case, row):
        self.case = case
        self.row = row
        self.features = list(case.X)
        self.claim, self.scores = case.predict_row(row)
        self.output_index = case.get_output_index(self.claim)
        self.score = self.scores[self.output_index]
        self.baseline = case.baseline[self.output_index]
        # The sign of an effect that supports the prediction.
        self.sign = -1 if self.claim == (case.classes or ["below"])[0] else 1
        self.scored = case.classes[1] if len(case.classes) == 2 else self.claim
        if len(case.classes) > 2:
            self.sign = 1
        self._pool = pd.concat([case.background, row], ignore_index=True)
        self._scores_by_coalition = {}
        self._estimate_effect = cache(self._estimate_effect)

    def get_value(self, feature):
        return self.row[feature].iloc[0]

    def compute_coalition_scores(self, features):
        """Return the scores of all background rows with this row's values of `features`."""
        coalition = frozenset(features)
        if coalition not in self._scores_by_coalition:
            row_count = len(self.case.background)
            mask = np.tile([name in coalition for name in self.features], (row_count, 1))
            self._scores_by_coalition[coalition] = self._score_masked(mask, np.arange(row_count))
        return self._scores_by_coalition[coalition]

    def summarize_samples(self, samples):
        """Return the exact mean of background `samples`, and the error of a sampled mean."""
        weights = self.case.background_weights
        mean = weights @ samples
        return mean, np.sqrt(weights @ (samples - mean) ** 2 / COALITION_SAMPLE_SIZE)

    def compute_interaction(self, first, second):
        """Return v(ab) - v(a) - v(b) + v() and the error of a sampled estimate."""
        both, only_first, only_second, neither = (
            self.compute_coalition_scores(features)[:, self.output_index]
            for features in ((*first, *second), first, second, ())
        )
        return self.summarize_samples(both - only_first - only_second + neither)

    def compute_effect(self, features, output_index=None):
        """Return the sum of the Shapley values of `features`, and its standard error."""
        output_index = self.output_index if output_index is None else output_index
        return self._estimate_effect(tuple(features), output_index)

    def _estimate_effect(self, features, output_index):
        indices = [self.features.index(name) for name in features]
        samples = self._contributions[:, :, indices, output_index].sum(axis=2)
        weights = self.case.background_weights
        variance = weights**2 @ samples.var(axis=0, ddof=1) / len(samples)
        return weights @ samples.mean(axis=0), np.sqrt(variance)

    @cached_property
    def effects(self):
        """The Shapley value of each feature."""
        means = self._contributions[..., self.output_index].mean(axis=0)
        return dict(zip(self.features, self.case.background_weights @ means, strict=True))

    @cached_property
    def total_effect(self):
        return sum(map(abs, self.effects.values()))

    @cached_property
    def _contributions(self):
        """Marginal contributions of antithetic permutations: (replicates, rows, features, outputs).

        Every background row is used, so only the choice of permutations causes error.
        """
        row_count = len(self.case.background)
        feature_count = len(self.features)
        replicate_count = max(2, SHAPLEY_MODEL_ROWS // (2 * row_count * feature_count))
        shape = (replicate_count, row_count, feature_count)
        ranks = np.random.default_rng(0).random(shape).argsort(axis=-1)
        ranks = np.stack([ranks, feature_count - 1 - ranks])
        masks = ranks[..., None, :] < np.arange(feature_count + 1)[:, None]
        background_indices = np.broadcast_to(np.arange(row_count)[:, None], masks.shape[:-1])
        scores = self._score_masked(masks.reshape(-1, feature_count), background_indices.ravel())
        steps = np.diff(scores.reshape(*masks.shape[:-1], -1), axis=-2)
        return np.take_along_axis(steps, ranks[..., None], axis=-2).mean(axis=0)

    def _score_masked(self, masks, background_indices):
        row_index = len(self._pool) - 1
        columns = {
            name: self._pool[name].array.take(np.where(mask, row_index, background_indices))
            for name, mask in zip(self.features, masks.T, strict=True)
        }
        return self.case.compute_scores(pd.DataFrame(columns))
