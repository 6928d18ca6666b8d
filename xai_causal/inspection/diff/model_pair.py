"""Two comparable models with the same reference rows, and why their scores of a row differ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from xai_causal._utils.types import Scalar
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.engine_selection import select_engine
from xai_causal.errors import XaiCausalError, format_names
from xai_causal.fitting.reference import sample_rows
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.fitting.shapley_values import ShapleyChunk, iter_shapley_chunks
from xai_causal.inspection.diff.change_data import (
    DeferredProvenances,
    FeatureChange,
    Reader,
    Role,
    ScoredSide,
)
from xai_causal.inspection.diff.rows import have_equal_values, sort_changes
from xai_causal.inspection.diff.score_change import ScoreChange
from xai_causal.inspection.inputs import predict_rows
from xai_causal.models.decision import DecisionRule

type Pair[T] = tuple[T, T]  # of the champion and of the challenger
type ReferenceSource = Role | Literal["both", "given"]
ROLES: Pair[Role] = ("champion", "challenger")


@dataclass(frozen=True, eq=False)
class ModelPair:
    pipelines: Pair[ExplanationPipeline]  # as fitted
    attributors: Pair[Attributor]  # with the same reference rows
    reference_source: ReferenceSource

    @cached_property
    def readers(self) -> dict[str, Reader]:
        """The models that read each feature, for the features that either model reads."""
        champion, challenger = (attributor.problem.features for attributor in self.attributors)
        readers: dict[str, Reader] = dict.fromkeys(champion, "champion")
        for name in challenger:
            readers[name] = "both" if name in readers else "challenger"
        return readers

    @cached_property
    def context(self) -> ExplanationContext:
        """The champion's context, with the columns and column labels of both explainers."""
        champion, challenger = (pipeline.statistics.context for pipeline in self.pipelines)
        column_labels = {**challenger.labels.columns, **champion.labels.columns}
        return replace(
            champion,
            schema={**challenger.schema, **champion.schema},
            labels=replace(champion.labels, columns=column_labels),
        )

    @property
    def deferred_provenances(self) -> DeferredProvenances:
        return {
            role: pipeline.statistics.context.deferred_provenance
            for role, pipeline in zip(ROLES, self.pipelines, strict=True)
        }

    @property
    def baseline_shift(self) -> np.ndarray:
        """The challenger's baseline minus the champion's, (outputs,)."""
        champion, challenger = self.attributors
        return challenger.problem.baseline - champion.problem.baseline

    def measure_rows(self, rows: Pair[pd.DataFrame], progress: bool) -> Pair[ShapleyChunk]:
        """Return each model's Shapley values of its conformed rows, in the order of `readers`."""
        return self._measure_model(0, rows[0], progress), self._measure_model(1, rows[1], progress)

    def _measure_model(self, model_index: int, rows: pd.DataFrame, progress: bool) -> ShapleyChunk:
        predictor = self.pipelines[model_index].predictor
        attributor = self.attributors[model_index]
        with predictor.diagnose_missing_values(rows):
            chunks = list(iter_shapley_chunks(predictor, attributor, rows, progress=progress))
        measured = ShapleyChunk(*map(np.concatenate, zip(*chunks, strict=True)))
        pair_indices = pd.Index(self.readers).get_indexer(attributor.problem.features)

        def align_features(values: np.ndarray) -> np.ndarray:
            aligned = np.zeros((len(rows), len(self.readers), values.shape[2]))
            aligned[:, pair_indices] = values[:, attributor.model_feature_indices]
            return aligned

        return measured._replace(
            values=align_features(measured.values),
            standard_errors=align_features(measured.standard_errors),
        )


def build_model_pair(
    pipelines: Pair[ExplanationPipeline], input_rows: Pair[pd.DataFrame] | None
) -> ModelPair:
    """Check that the models are comparable, and give them the same reference rows.

    Those are the champion's, or else the challenger's, if they have the columns of both explainers.
    Otherwise they are a sample of `input_rows`.
    """
    champion, challenger = pipelines
    _check_same_outputs(champion.predictor.decision, challenger.predictor.decision)
    champion_problem = champion.attributor.problem
    challenger_problem = challenger.attributor.problem
    _check_same_grouping(champion_problem, challenger_problem)

    if _have_same_reference(champion_problem, challenger_problem):
        return ModelPair(pipelines, (champion.attributor, challenger.attributor), "both")
    if challenger.space.columns.keys() <= champion.space.columns.keys():
        attributor = _replace_reference(
            challenger, champion_problem.background, champion_problem.background_weights
        )
        return ModelPair(pipelines, (champion.attributor, attributor), "champion")
    if champion.space.columns.keys() <= challenger.space.columns.keys():
        attributor = _replace_reference(
            champion, challenger_problem.background, challenger_problem.background_weights
        )
        return ModelPair(pipelines, (attributor, challenger.attributor), "challenger")
    if input_rows is None:
        raise XaiCausalError(
            "champion and challenger must be fitted on the same rows, or one of them on all the "
            "columns of the other."
        )
    champion_rows, challenger_rows = (
        sample_rows(rows, np.random.default_rng(0)) for rows in input_rows
    )
    weights = np.ones(len(champion_rows)) / len(champion_rows)
    attributors = (
        _replace_reference(champion, champion_rows, weights),
        _replace_reference(challenger, challenger_rows, weights),
    )
    return ModelPair(pipelines, attributors, "given")


def explain_disagreement(
    pair: ModelPair, input_rows: Pair[pd.DataFrame], identifier: RowIdentifier, scored_class: Scalar
) -> ScoreChange:
    """Split the challenger's score of one row minus the champion's by feature."""
    batches = [
        pipeline.predictor.conform_batch(row)
        for pipeline, row in zip(pair.pipelines, input_rows, strict=True)
    ]
    champion, challenger = pair.measure_rows((batches[0].frame, batches[1].frame), progress=False)
    before, after = (
        ScoredSide(
            decision=pipeline.predictor.decision,
            outputs=tuple(measured.outputs[0].tolist()),
            class_index=int(measured.class_indices[0]),
            identifier=identifier,
        )
        for pipeline, measured in zip(pair.pipelines, (champion, challenger), strict=True)
    )
    output_index = after.decision.resolve_output_index(scored_class, default=after.class_index)
    effects = (challenger.values - champion.values)[0, :, output_index]
    errors = np.hypot(challenger.standard_errors, champion.standard_errors)[0, :, output_index]
    values = {
        name: value
        for batch in reversed(batches)
        for name, (value,) in zip(batch.space.schema, batch.json_values, strict=True)
    }
    changes = [
        FeatureChange(name, values[name], values[name], float(effect), float(error), reader)
        for (name, reader), effect, error in zip(pair.readers.items(), effects, errors, strict=True)
    ]
    return ScoreChange(
        between="models",
        baseline_effect=float(pair.baseline_shift[output_index]),
        _before=before,
        _after=after,
        _output_index=output_index,
        _changes=sort_changes(changes),
        _feature_names=tuple(pair.readers),
        _context=pair.context,
        _deferred_provenances=pair.deferred_provenances,
    )


def _check_same_outputs(champion: DecisionRule, challenger: DecisionRule) -> None:
    if champion.task != challenger.task:
        raise XaiCausalError(
            "champion and challenger must have the same task, "
            f"got {champion.task} and {challenger.task}."
        )
    if champion.class_labels != challenger.class_labels:
        raise XaiCausalError(
            "champion and challenger must have the same classes in the same order, got "
            f"[{format_names(champion.class_labels)}] and "
            f"[{format_names(challenger.class_labels)}]. Check the settings classes and positive."
        )
    if champion.scale_name != challenger.scale_name:
        raise XaiCausalError(
            "champion and challenger must have the same scale, "
            f"got {champion.scale_name} and {challenger.scale_name}. Check the setting scale."
        )


def _check_same_grouping(champion: ShapleyProblem, challenger: ShapleyProblem) -> None:
    for column in champion.model.input_spec.columns:
        if column not in challenger.model.input_spec.columns:
            continue
        champion_feature = champion.feature_groups.feature_by_column[column]
        challenger_feature = challenger.feature_groups.feature_by_column[column]
        if champion_feature != challenger_feature:
            raise XaiCausalError(
                f"champion and challenger must put the column {column!r} in the same fact, got "
                f"{champion_feature!r} and {challenger_feature!r}. Fit both with the same groups."
            )


def _have_same_reference(champion: ShapleyProblem, challenger: ShapleyProblem) -> bool:
    shared_columns = champion.background.columns.intersection(challenger.background.columns)
    return (
        len(shared_columns) > 0
        and np.array_equal(champion.background_weights, challenger.background_weights)
        and have_equal_values(champion.background, challenger.background, shared_columns)
    )


def _replace_reference(
    pipeline: ExplanationPipeline, rows: pd.DataFrame, weights: np.ndarray
) -> Attributor:
    predictor = pipeline.predictor
    background = predictor.conform_rows(rows)
    with predictor.diagnose_missing_values(background):
        outputs, _ = predict_rows(predictor, background)
    problem = replace(
        pipeline.attributor.problem,
        background=background,
        background_weights=weights,
        background_outputs=outputs,
    )
    return Attributor(problem, select_engine(problem, np.random.default_rng(0)))
