"""Counterfactual rows, kept as encoded arrays until the model needs a frame."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.constraints.kinds import Constraint, ImplicationConstraint, is_equal_or_both_nan
from xai_causal.counterfactual.domains import MISSING_COORDINATE, FeatureDomain, concat_arrays
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.counterfactual.result import Change, Edit
from xai_causal.data.conversion import to_json_values
from xai_causal.data.feature_groups import JointGroup
from xai_causal.data.row_batch import RowBatch
from xai_causal.models.decision import DecisionRule

# This covers a chain of an implication, a sum, a product and a causal edge.
MAX_PROPAGATION_PASSES = 4
_ABSENCE_LEVELS = (None, 0, "no", "none", "0")

type _ValuesByFeature = Mapping[str, np.ndarray]
type _SideEffect = tuple[str, np.ndarray, np.ndarray | float]  # feature, row mask, new values


@dataclass(frozen=True, eq=False)
class CounterfactualRows:
    """A batch of rows, and the operations on its counterfactuals.

    `original`, `intervened` and `modified` are encoded arrays of shape (counterfactuals, features).
    """

    model: CounterfactualModel
    frame: pd.DataFrame
    batch: RowBatch  # the same rows as arrays
    feature_indices: Mapping[str, int]

    @property
    def original_values(self) -> np.ndarray:
        """The encoded rows, (rows, features)."""
        return self.batch.matrix

    @property
    def domains(self) -> Mapping[str, FeatureDomain]:
        return self.model.domains

    def propagate_changes(
        self,
        original: np.ndarray,
        intervened: np.ndarray,
        fixed_features: Collection[str],
        *,
        restrict_implications: bool = False,
    ) -> np.ndarray:
        """Return `intervened` with its side effects on the features that are not set or fixed.

        With `restrict_implications`, a one-way implication can only set a level that means absence.
        Recourse therefore cannot change "sex" to "male" by changing "role" to "husband".
        """
        model = self.model
        if not (model.causal_model.rules or model.links or model.mechanisms):
            return intervened
        modified = np.array(intervened, order="F")
        is_free = is_equal_or_both_nan(intervened, original)
        is_free[:, [self.feature_indices[name] for name in fixed_features]] = False
        # These are views, so each side effect is visible to the next one.
        old_values = self._split_by_feature(original)
        new_values = self._split_by_feature(modified)
        previous = original
        constrained_masks: dict[str, np.ndarray] = {}
        for _ in range(MAX_PROPAGATION_PASSES):
            # Only what changed in the last pass can have new effects.
            changed_features = self.find_changed_features(previous, modified)
            if not changed_features:
                break
            previous = modified.copy(order="F")
            side_effects = self._iter_side_effects(
                old_values, new_values, changed_features, constrained_masks, restrict_implications
            )
            for name, row_mask, values in side_effects:
                index = self.feature_indices[name]
                np.copyto(modified[:, index], values, where=row_mask & is_free[:, index])
        return modified

    def iter_violations(
        self, original: np.ndarray, modified: np.ndarray
    ) -> Iterator[tuple[Constraint, np.ndarray]]:
        """Yield constraints, each with a mask of the rows that violate it only once modified."""
        if not self.model.causal_model.rules:
            return
        changed_features = self.find_changed_features(original, modified)
        old_values = self._split_by_feature(original)
        new_values = self._split_by_feature(modified)
        schema = self.model.space.schema
        for rule in self.model.causal_model.rules:
            if changed_features.isdisjoint(rule.facts):
                continue
            is_violated = ~rule.is_satisfied(new_values, schema)
            if is_violated.any():
                yield rule, is_violated & rule.is_satisfied(old_values, schema)

    def build_frame(self, row_indices: np.ndarray, modified: np.ndarray) -> pd.DataFrame:
        return self.build_batch(row_indices, modified).frame

    def build_batch(self, row_indices: np.ndarray, modified: np.ndarray) -> RowBatch:
        """Decode `modified`. Unchanged values are copied exactly from the rows at `row_indices`."""
        is_changed = ~is_equal_or_both_nan(modified, self.original_values[row_indices])
        original_arrays = self.batch.arrays
        arrays = {}
        for name in compress(self.feature_indices, is_changed.any(axis=0)):
            row_mask = is_changed[:, self.feature_indices[name]]
            new_values = modified[row_mask, self.feature_indices[name]]
            lookup_indices = row_indices.copy()
            lookup_indices[row_mask] = len(self.original_values) + np.arange(len(new_values))
            for column, decoded in self.domains[name].decode_values(new_values).items():
                arrays[column] = concat_arrays(original_arrays[column], decoded).take(
                    lookup_indices
                )
        ordered_arrays = {
            column: arrays[column] if column in arrays else array.take(row_indices)
            for column, array in original_arrays.items()
        }
        return RowBatch(self.model.space, ordered_arrays)

    def _iter_side_effects(
        self,
        old_values: _ValuesByFeature,
        new_values: _ValuesByFeature,
        changed_features: set[str],
        constrained_masks: dict[str, np.ndarray],
        restrict_implications: bool,
    ) -> Iterator[_SideEffect]:
        """Yield the effects of the constraints, then those of links and mechanisms elsewhere.

        `constrained_masks` accumulates the rows on which a constraint sets each feature.
        """
        schema = self.model.space.schema
        for rule in self.model.causal_model.rules:
            if changed_features.isdisjoint(rule.facts):
                continue
            for name, row_mask, values in rule.propagate_change(old_values, new_values, schema):
                if not row_mask.any() or (restrict_implications and _implies_presence(rule, name)):
                    continue
                constrained_masks[name] = constrained_masks.get(name, False) | row_mask
                if rule.kind != "fixes":
                    values = self.domains[name].round_to_data_precision(values)
                yield name, row_mask, values

        for link in self.model.links:
            if link.source in changed_features:
                name = link.target
                values = link.predict_values(
                    old_values[link.source], new_values[link.source], old_values[name]
                )
                # The first link that moves a feature decides, or near-duplicates would echo.
                is_unchanged = is_equal_or_both_nan(old_values[name], new_values[name])
                yield name, is_unchanged & ~constrained_masks.get(name, np.False_), values

        for name, mechanism in self.model.mechanisms.items():
            parent_model = self.model.causal_model.parent_models[name]
            if changed_features.isdisjoint(parent_model.parents):
                continue
            regressors = parent_model.regression.names
            old_coordinates = self._get_knot_coordinates(old_values, regressors)
            new_coordinates = self._get_knot_coordinates(new_values, regressors)
            # A change to or from a missing value changes the record only, so it has no effects.
            is_causal = (
                np.isin(regressors, parent_model.parents)
                & (old_coordinates != MISSING_COORDINATE)
                & (new_coordinates != MISSING_COORDINATE)
            )
            new_coordinates = np.where(is_causal, new_coordinates, old_coordinates)
            row_mask = (
                (old_coordinates != new_coordinates).any(axis=1)
                & is_equal_or_both_nan(old_values[name], new_values[name])
                & ~constrained_masks.get(name, np.False_)
            )
            values = new_values[name].copy()
            if row_mask.any():
                values[row_mask] = mechanism.predict_values(
                    old_coordinates[row_mask], new_coordinates[row_mask], values[row_mask]
                )
            yield name, row_mask, values

    def _get_knot_coordinates(self, values: _ValuesByFeature, names: Collection[str]) -> np.ndarray:
        columns = [self.domains[name].get_knot_coordinates(values[name]) for name in names]
        return np.column_stack(columns)

    def find_changed_features(self, original: np.ndarray, modified: np.ndarray) -> set[str]:
        is_changed = ~is_equal_or_both_nan(modified, original).all(axis=0)
        return set(compress(self.feature_indices, is_changed))

    def _split_by_feature(self, encoded_rows: np.ndarray) -> _ValuesByFeature:
        return dict(zip(self.feature_indices, encoded_rows.T, strict=True))


def encode_rows(model: CounterfactualModel, frame: pd.DataFrame) -> CounterfactualRows:
    feature_indices = {name: index for index, name in enumerate(model.space.schema)}
    return CounterfactualRows(
        model, frame, RowBatch.from_frame(model.space, frame), feature_indices
    )


def _get_json_values(batch: RowBatch, name: str, row_indices: np.ndarray) -> list[Any]:
    groups = batch.space.groups
    if isinstance(groups.groups.get(name), JointGroup):
        return groups.get_json_values(name, batch.frame.iloc[row_indices])
    return to_json_values(batch.feature_arrays[name].take(row_indices))


def _implies_presence(rule: Constraint, name: str) -> bool:
    """Return whether a one-way implication sets `name` to a level that does not mean absence."""
    if not isinstance(rule, ImplicationConstraint) or rule.fallback_values:
        return False
    level = dict(rule.levels).get(name)
    return (level.lower() if isinstance(level, str) else level) not in _ABSENCE_LEVELS


def build_changes(
    rows: CounterfactualRows,
    decision: DecisionRule,
    *,
    row_indices: np.ndarray,
    modified_rows: RowBatch,
    is_changed: np.ndarray,
    is_intervened: np.ndarray,
    outputs: np.ndarray,
    class_indices: np.ndarray,
) -> list[Change]:
    """Return a `Change` for each of `row_indices`, from the first of `modified_rows`.

    Both masks have shape (changes, features).
    """
    model = rows.model
    change_indices = np.arange(len(row_indices))
    names = list(model.space.schema)
    old_values = {}
    new_values = {}
    for index in np.flatnonzero(is_changed.any(axis=0)):
        old_values[index] = _get_json_values(rows.batch, names[index], row_indices)
        new_values[index] = _get_json_values(modified_rows, names[index], change_indices)
    unconfirmed_features = {
        name
        for name, parent_model in model.causal_model.parent_models.items()
        if len(parent_model.confirmed_parents) < len(parent_model.parents)
    }
    raw_rows = np.empty((len(row_indices), len(modified_rows.arrays)), dtype=object)
    for column_index, array in enumerate(modified_rows.arrays.values()):
        raw_rows[:, column_index] = np.asarray(array[: len(row_indices)], dtype=object)
    changes = []
    for row_index, class_index in enumerate(class_indices.tolist()):
        edits = [
            Edit(
                column=names[index],
                before=old_values[index][row_index],
                after=new_values[index][row_index],
                follows=not is_intervened[row_index, index],
            )
            for index in np.flatnonzero(is_changed[row_index])
        ]
        side_effects = [edit.column for edit in edits if edit.follows]
        score = float(outputs[row_index, decision.get_output_index(class_index)])
        change = Change(
            row=pd.Series(
                raw_rows[row_index], modified_rows.frame.columns, dtype=object, copy=True
            ),
            edits=tuple(sorted(edits, key=lambda edit: edit.follows)),
            prediction=decision.get_prediction(class_index, score),
            score=score,
            scored=decision.get_scored_class(class_index),
            renderer=model.renderer,
            doubtful=tuple(name for name in side_effects if name in unconfirmed_features),
        )
        changes.append(change)
    return changes
