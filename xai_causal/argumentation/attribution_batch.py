"""The attributions of a batch of rows as arrays, and each row's records read from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.argumentation.backing import FeatureBacking
from xai_causal.argumentation.feature_attributions import (
    ClassContrast,
    EffectPath,
    Fact,
    ProtectedEffect,
    ProxyEffect,
    Side,
)
from xai_causal.argumentation.pipeline import ArgumentStatistics, ExplanationPipeline
from xai_causal.attribution.engine import MIN_REASON_FRACTION, BatchEvaluation, ShapleyValues
from xai_causal.attribution.indirect_effects import PathEffects
from xai_causal.counterfactual.imputation import Imputations
from xai_causal.data.row_batch import RowBatch

MIN_INDIRECT_EFFECT_FRACTION = 0.03  # of the sum of a row's absolute direct effects
SIDE_LABELS: tuple[Side | None, ...] = (None, "for", "against")  # for the side codes 0, 1 and -1


class ScoredPathEffects(NamedTuple):
    """The indirect effects on each row's score. Both arrays are (rows, paths)."""

    effects: np.ndarray
    is_significant: np.ndarray


@dataclass(frozen=True, eq=False)
class AttributionBatch:
    """Arrays of shape (rows, features) refer to the scored output of each row."""

    pipeline: ExplanationPipeline
    rows: RowBatch
    imputations: Imputations | None
    is_known: np.ndarray  # (features,): False for an imputed feature
    evaluation: BatchEvaluation
    outputs: np.ndarray  # (rows, outputs)
    class_indices: list[int]  # the predicted class of each row
    output_indices: list[int]  # the scored output of each row
    prediction_signs: np.ndarray  # (rows,): 1 if a higher score supports the prediction, else -1
    effects_by_output: np.ndarray  # (rows, features, outputs)
    errors_by_output: np.ndarray  # (rows, features, outputs)
    direct_effects: np.ndarray  # (rows, features)
    standard_errors: np.ndarray  # (rows, features)
    total_absolute_effects: np.ndarray  # (rows,)
    backing_codes: np.ndarray  # (rows, features): indices into BACKING_LABELS
    side_codes: np.ndarray  # (rows, features): indices into SIDE_LABELS
    feature_ranking: np.ndarray  # (rows, features): feature indices, strongest first
    edge_effects: ScoredPathEffects
    path_effects: ScoredPathEffects
    proxy_effects: ScoredPathEffects

    @property
    def statistics(self) -> ArgumentStatistics:
        return self.pipeline.statistics

    def build_feature_attributions(self) -> list[list[Fact]]:
        """Return the attributions of each row, in the order of the schema."""
        space = self.pipeline.space
        model_features = set(self.pipeline.attributor.problem.features)
        source_indices = self.pipeline.causal_model.indirect_effects.edges.source_indices
        total_effects = self.direct_effects.copy()
        np.add.at(total_effects.T, source_indices, self.edge_effects.effects.T)

        row_count = len(self.rows)
        unusual_flags_by_feature = self.rows.flag_unusual_values().T.tolist()
        quartile_flags_by_feature = self._flag_outer_quartiles().T.tolist()
        columns: list[Iterator[Fact]] = []
        for index, name in enumerate(space.schema):
            if self.is_known[index]:
                values = self.rows.json_values[index]
                unusual_flags = unusual_flags_by_feature[index]
                quartile_flags = quartile_flags_by_feature[index]
                backing = self.statistics.backing[name]
            else:
                # The placeholder of an imputed feature is another row's value, so it is hidden.
                values = unusual_flags = quartile_flags = [None] * row_count
                backing = FeatureBacking()
            records = zip(  # in the order of the fields of `Fact`
                [name] * row_count,
                values,
                self.direct_effects[:, index].tolist(),
                self.standard_errors[:, index].tolist(),
                total_effects[:, index].tolist(),
                [name in model_features] * row_count,
                [SIDE_LABELS[code] for code in self.side_codes[:, index].tolist()],
                unusual_flags,
                [backing.verdict] * row_count,
                quartile_flags,
                [bool(self.is_known[index])] * row_count,
                [backing.screened_by] * row_count,
                strict=True,
            )
            columns.append(map(Fact._make, records))
        return list(map(list, zip(*columns, strict=True)))

    def find_violations(self) -> dict[int, tuple[str, ...]]:
        """Return the names of the violated constraints by row index, for rows that have any."""
        schema = self.pipeline.space.schema
        hidden_features = self.statistics.context.protected_features
        if self.imputations:
            hidden_features = hidden_features.union(self.imputations.unknown_features)
        rules = [
            rule
            for rule in self.pipeline.causal_model.rules
            if hidden_features.isdisjoint(rule.facts)
        ]
        encoded_values = self.rows.encoded_columns
        violations: dict[int, tuple[str, ...]] = {}
        for rule in rules:
            for row_index in np.flatnonzero(~rule.is_satisfied(encoded_values, schema)).tolist():
                violations[row_index] = (*violations.get(row_index, ()), rule.name)
        return violations

    def build_effect_paths(self, row_index: int) -> tuple[EffectPath, ...]:
        """Return the significant indirect effects of one row, strongest first."""
        is_significant = self.path_effects.is_significant[row_index]
        if not is_significant.any():
            return ()
        indirect_effects = self.pipeline.causal_model.indirect_effects
        source_indices = indirect_effects.paths.source_indices
        effects = self.path_effects.effects[row_index]
        source_totals = np.abs(self.direct_effects[row_index]) + np.bincount(
            source_indices, weights=abs(effects), minlength=self.direct_effects.shape[1]
        )
        effect_paths = []
        for index in np.flatnonzero(is_significant):
            path = indirect_effects.paths.paths[index]
            effect_path = EffectPath(
                source=path[0],
                through=path[1:],
                flow=float(effects[index]),
                share=float(abs(effects[index]) / source_totals[source_indices[index]]),
                certain=path in indirect_effects.confirmed_paths,
            )
            effect_paths.append(effect_path)
        return tuple(sorted(effect_paths, key=lambda effect_path: -abs(effect_path.flow)))

    def build_protected_effects(
        self, row_index: int, attributions: Sequence[Fact]
    ) -> tuple[ProtectedEffect, ...]:
        """Return the direct effect and the proxies of each protected feature in one row."""
        causal_model = self.pipeline.causal_model
        if not causal_model.protected:
            return ()
        direct_effects = {
            attribution.column: attribution.direct
            for attribution in attributions
            if attribution.side
        }
        proxies: dict[str, list[ProxyEffect]] = {name: [] for name in causal_model.protected}
        for index in np.flatnonzero(self.proxy_effects.is_significant[row_index]):
            protected_name, proxy_name = causal_model.indirect_effects.proxies.paths[index]
            effect = float(self.proxy_effects.effects[row_index, index])
            # A proxy is reported only if its direct effect in this row has the same sign.
            if effect * direct_effects.get(proxy_name, 0) > 0:
                capped_effect = min(effect, direct_effects[proxy_name], key=abs)
                proxies[protected_name].append(ProxyEffect(proxy_name, capped_effect))
        for proxy_effects in proxies.values():
            proxy_effects.sort(key=lambda proxy: -abs(proxy.effect))
        return tuple(
            ProtectedEffect(name, direct_effects.get(name), tuple(proxy_effects))
            for name, proxy_effects in proxies.items()
        )

    def build_class_contrast(self, row_index: int, rival_index: int) -> ClassContrast:
        """Return the significant differences in effect between the predicted and rival classes."""
        class_index = self.class_indices[row_index]
        effects = self.effects_by_output[row_index]
        errors = self.errors_by_output[row_index]
        differences = effects[:, class_index] - effects[:, rival_index]
        magnitudes = np.abs(differences)
        difference_errors = errors[:, class_index] + errors[:, rival_index]
        thresholds = np.maximum(2 * difference_errors, MIN_REASON_FRACTION * magnitudes.sum())
        ranking = np.argsort(-magnitudes.round(9), kind="stable")
        return ClassContrast(
            rival=self.pipeline.predictor.decision.class_labels[rival_index],
            score=float(self.outputs[row_index, rival_index]),
            baseline=float(self.pipeline.attributor.problem.baseline[rival_index]),
            differences={
                self.statistics.feature_names[index]: float(differences[index])
                for index in ranking
                if magnitudes[index] > thresholds[index]
            },
        )

    def _flag_outer_quartiles(self) -> np.ndarray:
        """Return "low", "high" or None for each value, (rows, features)."""
        lower_bounds, upper_bounds = self.statistics.quartile_bounds.T
        flags = np.full(self.rows.matrix.shape, None)
        flags[self.rows.matrix < lower_bounds] = "low"
        flags[self.rows.matrix > upper_bounds] = "high"
        return flags


def compute_attribution_batch(
    pipeline: ExplanationPipeline,
    rows: RowBatch,
    evaluation: BatchEvaluation,
    shapley_values: ShapleyValues,
) -> AttributionBatch:
    """Compute the attributions of validated rows, or of one row averaged over `Imputations`."""
    imputations = evaluation if isinstance(evaluation, Imputations) else None
    attributor = pipeline.attributor
    decision = pipeline.predictor.decision
    knot_coordinates = pipeline.statistics.knot_encoder.encode_rows(rows)
    unknown_features = imputations.unknown_features if imputations else ()
    is_known = np.array([name not in unknown_features for name in pipeline.space.schema])

    outputs = evaluation.outputs
    if imputations:
        class_indices = decision.select_class_index(outputs)
    else:
        class_indices = decision.predict_class_indices(
            pipeline.predictor.model, rows.frame, outputs
        )
    output_indices = [decision.get_output_index(index) for index in class_indices.tolist()]
    signs = np.ones(len(rows), int) if decision.threshold is None else 2 * class_indices - 1

    def select_scored_output(by_output: np.ndarray) -> np.ndarray:
        return by_output[np.arange(len(by_output)), :, output_indices]

    effects_by_output = attributor.expand_to_features(shapley_values.values, axis=1)
    errors_by_output = attributor.expand_to_features(shapley_values.errors, axis=1)
    direct_effects = select_scored_output(effects_by_output)
    standard_errors = select_scored_output(errors_by_output)
    magnitudes = np.abs(direct_effects)
    totals = magnitudes.sum(axis=1)
    thresholds = np.maximum(2 * standard_errors, MIN_REASON_FRACTION * totals[:, None])
    is_reason = (magnitudes > thresholds) & is_known
    side_codes = np.where(is_reason, np.sign(direct_effects) * signs[:, None], 0).astype(int)
    # Rounding keeps the order of equal effects independent of the batch's floating-point error.
    fractions = (magnitudes / np.where(totals > 0, totals, 1)[:, None]).round(7)

    def score_paths(paths: PathEffects) -> ScoredPathEffects:
        effects, errors = map(select_scored_output, paths.evaluate_effects(knot_coordinates))
        effects = effects * is_known[paths.source_indices]
        path_thresholds = np.maximum(2 * errors, MIN_INDIRECT_EFFECT_FRACTION * totals[:, None])
        return ScoredPathEffects(effects, np.abs(effects) > path_thresholds)

    indirect_effects = pipeline.causal_model.indirect_effects
    return AttributionBatch(
        pipeline=pipeline,
        rows=rows,
        imputations=imputations,
        is_known=is_known,
        evaluation=evaluation,
        outputs=outputs,
        class_indices=class_indices.tolist(),
        output_indices=output_indices,
        prediction_signs=signs,
        effects_by_output=effects_by_output,
        errors_by_output=errors_by_output,
        direct_effects=direct_effects,
        standard_errors=standard_errors,
        total_absolute_effects=totals,
        backing_codes=np.broadcast_to(pipeline.statistics.backing_codes, direct_effects.shape),
        side_codes=side_codes,
        feature_ranking=np.argsort(-fractions, axis=1, kind="stable"),
        edge_effects=score_paths(indirect_effects.edges),
        path_effects=score_paths(indirect_effects.paths),
        proxy_effects=score_paths(indirect_effects.proxies),
    )
