"""The structural causal model for counterfactuals: each feature's domain and mechanism."""

from collections.abc import Mapping
from dataclasses import dataclass

from xai_causal.attribution.causal_model import CausalModel
from xai_causal.counterfactual.domains import FeatureDomain, build_feature_domain
from xai_causal.counterfactual.links import FeatureLink, find_feature_links
from xai_causal.counterfactual.mechanisms import Mechanism, fit_mechanisms
from xai_causal.counterfactual.result import ChangeRenderer
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.effects.sample import TrainingSample


@dataclass(frozen=True, eq=False)
class CounterfactualModel:
    sample: TrainingSample
    causal_model: CausalModel
    domains: Mapping[str, FeatureDomain]
    mechanisms: Mapping[str, Mechanism]  # by dependent feature, in topological order
    links: tuple[FeatureLink, ...]
    renderer: ChangeRenderer | None = None  # passed on to each `Change`

    @property
    def space(self) -> FeatureSpace:
        return self.sample.space


def build_counterfactual_model(
    sample: TrainingSample, causal_model: CausalModel
) -> CounterfactualModel:
    domains = {name: build_feature_domain(sample, name) for name in sample.space.schema}
    return CounterfactualModel(
        sample=sample,
        causal_model=causal_model,
        domains=domains,
        mechanisms=fit_mechanisms(causal_model, domains),
        links=find_feature_links(domains, causal_model),
    )
