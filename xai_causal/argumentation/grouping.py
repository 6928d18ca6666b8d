"""Partitions the features of one row into arguments."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from xai_causal.argumentation.clusters import FeatureClusters

# The minimum product of correlations along a chain from an argument's top feature.
MIN_CHAINED_CORRELATION = 0.25
# A feature of the opposite sign may join only up to this fraction of the top feature's effect.
MAX_OPPOSING_EFFECT_FRACTION = 0.1
MAX_CHAINED_FEATURES = 6  # a larger group is split into its clusters
MIN_SAME_EVENT_CORRELATION = 0.99  # two values this correlated are one event, as "no internet"

type Neighbors = Mapping[int, list[tuple[int, float]]]  # correlated features, with the correlation


@dataclass(frozen=True)
class GroupingRules:
    """The constraints on grouping that all rows share. Each sequence has one item per feature."""

    blocks: Sequence[tuple[int, ...]]  # the features that are always in the same argument
    clusters: Sequence[Hashable]
    is_contradicted: Sequence[bool]


def build_grouping_rules(
    clusters: FeatureClusters, is_contradicted: Sequence[bool], isolated: Collection[int]
) -> GroupingRules:
    """Return rules under which no feature index in `isolated` shares a block or a cluster."""
    block_keys: list[Hashable] = list(zip(clusters.block_labels, is_contradicted, strict=True))
    cluster_keys: list[Hashable] = list(clusters.cluster_labels)
    for index in isolated:
        block_keys[index] = cluster_keys[index] = ("isolated", index)
    members = defaultdict(list)
    for index, key in enumerate(block_keys):
        members[key].append(index)
    return GroupingRules([tuple(members[key]) for key in block_keys], cluster_keys, is_contradicted)


def group_features(
    ranking: Sequence[int], effects: Sequence[float], neighbors: Neighbors, rules: GroupingRules
) -> list[list[int]]:
    """Partition the feature indices in `ranking`, which is sorted by strength, into arguments.

    The strongest unassigned feature starts a group, which grows along `neighbors` by whole blocks.
    """
    rank_by_feature = {feature: rank for rank, feature in enumerate(ranking)}
    block_effects = [
        effect if len(block) == 1 else sum(effects[member] for member in block)
        for effect, block in zip(effects, rules.blocks, strict=True)
    ]
    unassigned = set(ranking)
    groups = []
    for top_feature in ranking:
        if top_feature not in unassigned:
            continue
        group = _grow_group(top_feature, block_effects, neighbors, rules, unassigned)
        unassigned.difference_update(group)
        if len(group) > MAX_CHAINED_FEATURES:
            groups += _split_group(group, neighbors, rules)
        else:
            groups.append(group)
    return [sorted(group, key=rank_by_feature.__getitem__) for group in groups]


def _grow_group(
    top_feature: int,
    block_effects: Sequence[float],
    neighbors: Neighbors,
    rules: GroupingRules,
    unassigned: Collection[int],
) -> list[int]:
    top_effect = block_effects[top_feature]
    min_effect_product = -MAX_OPPOSING_EFFECT_FRACTION * top_effect**2
    chained_correlations = dict.fromkeys(rules.blocks[top_feature], 1.0)
    queue = list(chained_correlations)
    for feature in queue:
        for neighbor, correlation in neighbors.get(feature, ()):
            is_opposing = block_effects[neighbor] * top_effect < min_effect_product
            if is_opposing or neighbor not in unassigned:
                continue
            if rules.is_contradicted[neighbor] != rules.is_contradicted[top_feature]:
                continue
            chained = chained_correlations[feature] * correlation
            is_stronger_chain = chained > chained_correlations.get(neighbor, 0)
            if chained >= MIN_CHAINED_CORRELATION and is_stronger_chain:
                chained_correlations.update(dict.fromkeys(rules.blocks[neighbor], chained))
                queue += rules.blocks[neighbor]
    return list(chained_correlations)


def _split_group(group: list[int], neighbors: Neighbors, rules: GroupingRules) -> list[list[int]]:
    """Split `group` by cluster. Features whose values in this row are one event stay together."""
    labels = {feature: rules.clusters[feature] for feature in group}
    for feature in group:
        for neighbor, correlation in neighbors.get(feature, ()):
            if correlation >= MIN_SAME_EVENT_CORRELATION and neighbor in labels:
                merged_label = labels[neighbor]
                merged = [member for member in group if labels[member] == merged_label]
                labels.update(dict.fromkeys(merged, labels[feature]))
    parts = defaultdict(list)
    for feature, label in labels.items():
        parts[label].append(feature)
    return list(parts.values())
