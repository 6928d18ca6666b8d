"""The precomputed data that all recourse searches of one explainer share."""

from dataclasses import dataclass, field
from typing import Any

from xai_causal.attribution.attributor import Attributor
from xai_causal.counterfactual.goal import scores_determine_labels
from xai_causal.counterfactual.lookup import PiecewiseLinearLookup
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.counterfactual.plausibility import PlausibilityChecker, fit_plausibility_checker
from xai_causal.counterfactual.robustness import RobustnessMargin, fit_robustness_margin
from xai_causal.counterfactual.scoring import FeatureEncodings, build_feature_encodings
from xai_causal.models.predictor import Predictor


@dataclass(frozen=True, eq=False)
class RecourseTables:
    counterfactual_model: CounterfactualModel
    predictor: Predictor
    attributor: Attributor
    knot_lookup: PiecewiseLinearLookup  # from encoded values to knot coordinates
    plausibility: PlausibilityChecker
    robustness: RobustnessMargin
    feature_encodings: FeatureEncodings | None  # None if no engine has parsed the model
    scores_determine_label: bool
    grid_cache: dict[str, Any] = field(default_factory=dict)  # see `actions.get_action_grid`


def build_recourse_tables(
    counterfactual_model: CounterfactualModel, predictor: Predictor, attributor: Attributor
) -> RecourseTables:
    domains = counterfactual_model.domains
    return RecourseTables(
        counterfactual_model=counterfactual_model,
        predictor=predictor,
        attributor=attributor,
        knot_lookup=PiecewiseLinearLookup.from_segments(
            [domain.build_knot_segments() for domain in domains.values()]
        ),
        plausibility=fit_plausibility_checker(domains),
        robustness=fit_robustness_margin(domains, predictor.decision, attributor),
        feature_encodings=build_feature_encodings(domains, attributor),
        scores_determine_label=scores_determine_labels(predictor.decision, attributor.problem),
    )
