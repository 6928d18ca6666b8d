"""Features that restate another feature, and so change with it: near-duplicates and bands.

A link is not a causal edge and is never violated. It only keeps a counterfactual coherent.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal.attribution.causal_model import CausalModel
from xai_causal.counterfactual.domains import FeatureDomain
from xai_causal.effects.splines import MAX_LEVELS

MIN_RANK_CORRELATION = 0.98  # of near-duplicates
MIN_LINK_ROWS = 30
MIN_BAND_ROWS = 10  # outside the largest band, so that a rare level is no band by chance
_SCREENING_ROWS = 100

type FeatureLink = NearDuplicateLink | BandLink


@dataclass(frozen=True, eq=False)
class NearDuplicateLink:
    """`target` moves by as many quantiles as `source`, like a diamond's width and its length."""

    source: str
    target: str
    source_values: np.ndarray  # ascending
    target_quantiles: np.ndarray  # the value of `target` at the rank of each source value
    target_domain: FeatureDomain

    def map_values(self, sources: np.ndarray) -> np.ndarray:
        """Return the typical encoded value of the target at each value of the source."""
        return np.interp(sources, self.source_values, self.target_quantiles)

    def predict_values(
        self, old_sources: np.ndarray, new_sources: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the new encoded `values` of the target."""
        shifts = self.map_values(new_sources) - self.map_values(old_sources)
        new_values = self.target_domain.round_to_proposable(values + shifts)
        is_nearer = np.abs(new_values - values - shifts) < np.abs(shifts)
        return np.where(is_nearer, new_values, values)


@dataclass(frozen=True, eq=False)
class BandLink:
    """Each level of `target` is an interval of `source`, like an age band."""

    source: str
    target: str
    cuts: np.ndarray
    levels: np.ndarray  # the encoded value of `target` in each interval

    def map_values(self, sources: np.ndarray) -> np.ndarray:
        """Return the encoded value of the target at each value of the source."""
        return self.levels[self.cuts.searchsorted(sources)]

    def predict_values(
        self, old_sources: np.ndarray, new_sources: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the new encoded `values` of the target."""
        old_bands = self.map_values(old_sources)
        new_bands = self.map_values(new_sources)
        is_known = ~np.isnan(old_sources + new_sources + values)
        return np.where(is_known & (old_bands != new_bands), new_bands, values)


def find_feature_links(
    domains: Mapping[str, FeatureDomain], causal_model: CausalModel
) -> tuple[FeatureLink, ...]:
    """Return the links, except where a constraint or an active edge relates the two features."""
    usable = {name: domain for name, domain in domains.items() if domain.column.is_usable}
    related_sets = [set(rule.facts) for rule in causal_model.rules if rule.kind != "fixes"]
    formula_results = {rule.facts[0] for rule in causal_model.rules if rule.kind == "computed"}
    edges = {
        frozenset((parent, name))
        for name, parent_model in causal_model.parent_models.items()
        for parent in parent_model.parents
    }
    near_duplicates = [
        link
        for link in _iter_near_duplicates(usable)
        if frozenset((link.source, link.target)) not in edges
    ]
    links: list[FeatureLink] = [*near_duplicates, *_iter_bands(usable)]
    return tuple(
        link
        for link in links
        if link.target not in formula_results
        and not any({link.source, link.target} <= related for related in related_sets)
    )


def find_fixed_bands(links: Sequence[FeatureLink], fixed_features: Collection[str]) -> set[str]:
    """Return the bands of `fixed_features`, which cannot change without them."""
    return {
        link.target
        for link in links
        if isinstance(link, BandLink) and link.source in fixed_features
    }


def _iter_near_duplicates(domains: Mapping[str, FeatureDomain]) -> Iterator[NearDuplicateLink]:
    """Yield both directions of each pair."""
    names = [
        name
        for name, domain in domains.items()
        if domain.is_continuous and len(domain.proposable) > 1
    ]
    if not names:
        return
    data = np.column_stack([domains[name].encoded_data for name in names])
    ranks = pd.DataFrame(data).rank(pct=True).to_numpy()
    is_present = np.isfinite(ranks).astype(float)
    centered = np.nan_to_num(ranks - np.nanmean(ranks, axis=0))
    sums_of_squares = (centered**2).T @ is_present  # over the rows that have both features
    correlations = centered.T @ centered / np.sqrt(sums_of_squares * sums_of_squares.T).clip(1e-12)
    np.fill_diagonal(correlations, 0)
    for source_index, target_index in np.argwhere(np.abs(correlations) >= MIN_RANK_CORRELATION):
        pairs = data[:, [source_index, target_index]]
        pairs = np.sort(pairs[~np.isnan(pairs).any(axis=1)], axis=0)
        # A mode that most rows share, such as zero, would account for the correlation by itself.
        source_values, value_indices, counts = np.unique(
            pairs[:, 0], return_inverse=True, return_counts=True
        )
        if len(pairs) < MIN_LINK_ROWS or counts.max() > len(pairs) / 4:
            continue
        targets = pairs[:, 1] if correlations[source_index, target_index] > 0 else pairs[::-1, 1]
        yield NearDuplicateLink(
            source=names[source_index],
            target=names[target_index],
            source_values=source_values,
            target_quantiles=np.bincount(value_indices, targets) / counts,
            target_domain=domains[names[target_index]],
        )


def _iter_bands(domains: Mapping[str, FeatureDomain]) -> Iterator[BandLink]:
    names = [
        name for name, domain in domains.items() if 1 < len(domain.candidate_values) <= MAX_LEVELS
    ]
    if not names:
        return
    level_counts = np.array([len(np.unique(domains[name].encoded_data)) for name in names])
    screening_data = np.column_stack(
        [domains[name].encoded_data[:_SCREENING_ROWS] for name in names]
    )
    for source, domain in domains.items():
        if not domain.column.is_ordered:
            continue
        sources = domain.encoded_data[:_SCREENING_ROWS]
        order = np.argsort(sources)[: np.isfinite(sources).sum()]
        transition_counts = (np.abs(np.diff(screening_data[order], axis=0)) > 0).sum(axis=0)
        is_candidate = transition_counts < level_counts
        is_candidate &= level_counts < len(domain.candidate_values)
        for index in np.flatnonzero(is_candidate):
            if link := _fit_band(source, names[index], domains):
                yield link


def _fit_band(source: str, target: str, domains: Mapping[str, FeatureDomain]) -> BandLink | None:
    sources = domains[source].encoded_data
    targets = domains[target].encoded_data
    is_complete = ~np.isnan(sources) & np.isin(targets, domains[target].proposable)
    order = np.argsort(sources[is_complete])
    sources = sources[is_complete][order]
    targets = targets[is_complete][order]
    starts = np.flatnonzero(np.diff(targets)) + 1
    if len(sources) < MIN_LINK_ROWS or len(starts) != len(np.unique(targets)) - 1:
        return None
    band_sizes = np.diff(starts, prepend=0, append=len(sources))
    is_overlapping = sources[starts - 1] == sources[starts]
    if len(sources) - band_sizes.max() < MIN_BAND_ROWS or is_overlapping.any():
        return None
    cuts = (sources[starts - 1] + sources[starts]) / 2
    return BandLink(source, target, cuts, targets[np.append(0, starts)])
