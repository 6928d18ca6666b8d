"""The composition root: builds each component of a fitted explainer when it is first needed."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from xai_causal.argumentation.clusters import FeatureClusters, compute_feature_clusters
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.argumentation.letter_context import build_letter_context
from xai_causal.argumentation.pipeline import (
    ExplanationPipeline,
    compute_argument_statistics,
    find_leaks,
)
from xai_causal.attribution.causal_model import CausalModel, build_causal_model
from xai_causal.counterfactual.imputation import Imputer, build_imputer
from xai_causal.counterfactual.model import CounterfactualModel, build_counterfactual_model
from xai_causal.counterfactual.stable_ranges import StableRangeFinder
from xai_causal.counterfactual.tables import RecourseTables, build_recourse_tables
from xai_causal.fitting.result import FitResult
from xai_causal.persistence.provenance import defer_provenance
from xai_causal.rendering.change_renderer import TemplateChangeRenderer


class Components:
    """The interfaces (CLI, HTTP, batches, reports) take the components that they need from here."""

    def __init__(self, fit_result: FitResult, template_directory: str | None) -> None:
        self.fit_result = fit_result
        self.template_directory = template_directory
        self.settings = fit_result.settings
        self.naming = replace(
            fit_result.naming, letter_columns=self.settings.letter.get_row_columns()
        )
        self.sample = fit_result.sample
        self.space = fit_result.sample.space
        self.predictor = fit_result.predictor
        self.attributor = fit_result.attributor

    def __reduce__(self) -> tuple[type[Self], tuple[FitResult, str | None]]:
        # A worker process builds its own derived components, which hold unpicklable caches.
        return type(self), (self.fit_result, self.template_directory)

    @cached_property
    def causal_model(self) -> CausalModel:
        return build_causal_model(
            staged_graph=self.fit_result.deferred_graph.get_value(),
            rules=self.fit_result.rules,
            sample=self.sample,
            attributor=self.attributor,
            settings=self.settings,
        )

    @cached_property
    def clusters(self) -> FeatureClusters:
        return compute_feature_clusters(self.sample, self.causal_model.graph)

    @cached_property
    def pipeline(self) -> ExplanationPipeline:
        statistics = compute_argument_statistics(
            self.sample, self.causal_model, self.attributor, self.clusters, self.context
        )
        return ExplanationPipeline(
            sample=self.sample,
            predictor=self.predictor,
            attributor=self.attributor,
            causal_model=self.causal_model,
            statistics=statistics,
        )

    @cached_property
    def counterfactual_model(self) -> CounterfactualModel:
        model = build_counterfactual_model(self.sample, self.causal_model)
        return replace(model, renderer=TemplateChangeRenderer(self.context))

    @cached_property
    def recourse_tables(self) -> RecourseTables:
        return build_recourse_tables(self.counterfactual_model, self.predictor, self.attributor)

    @cached_property
    def stable_range_finder(self) -> StableRangeFinder:
        return StableRangeFinder(self.counterfactual_model, self.predictor)

    @cached_property
    def imputer(self) -> Imputer:
        return build_imputer(self.counterfactual_model, self.predictor, self.attributor)

    @cached_property
    def context(self) -> ExplanationContext:
        graph = self.causal_model.graph
        return ExplanationContext(
            target=graph.target,
            has_named_target=graph.target.rstrip("_") not in ("y", "prediction"),
            decision=self.predictor.decision,
            outputs_labels_only=self.predictor.model.output_spec.output_kind == "labels",
            has_outcomes=self.sample.outcomes is not None,
            reference_row_count=len(self.attributor.problem.background),
            comparison_group_label=self._get_comparison_group_label(),
            schema={**self.space.columns, **self.space.schema},
            feature_names=tuple(self.space.schema),
            left_out=self.space.left_out,
            leaks=find_leaks(self.sample, graph, self.predictor.decision),
            protected_features=self._find_protected_features(),
            validation=self.fit_result.validation,
            identifier_columns=tuple(self.naming.columns),
            labels=self.settings.labels,
            letter=build_letter_context(
                self.settings,
                self.sample,
                self.predictor.decision,
                self.attributor.main_effects,
                self.clusters,
            ),
            template_directory=self.template_directory,
            deferred_provenance=defer_provenance(self.fit_result),
        )

    def _get_comparison_group_label(self) -> str | None:
        """Return None if the background is all rows, and "" for a group that has no label."""
        if not self.fit_result.has_comparison_group:
            return None
        group = self.settings.compare_with
        return group.label if group and group.label else ""

    def _find_protected_features(self) -> frozenset[str]:
        """Return the protected features, and those that are equivalent to one of them."""
        declared = frozenset(self.causal_model.protected)
        equivalent_sets = [
            note.columns
            for note in self.causal_model.graph.notes
            if note.kind == "equal" and declared.intersection(note.columns)
        ]
        return declared.union(*equivalent_sets)
