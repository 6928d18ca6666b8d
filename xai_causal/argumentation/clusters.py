"""Clusters of features by complete linkage on their absolute rank correlation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal.effects.sample import TrainingSample
from xai_causal.graph.structure import Graph

MIN_BLOCK_CORRELATION = 0.9
MIN_CLUSTER_CORRELATION = 0.7


@dataclass(frozen=True)
class FeatureClusters:
    """Two nested partitions of the features, each as one label per feature."""

    block_labels: list[int]  # near-duplicates, which share a direction test and an argument
    cluster_labels: list[int]  # the parts into which an oversized argument is split


def compute_feature_clusters(sample: TrainingSample, graph: Graph) -> FeatureClusters:
    """Cluster the features. Equivalent columns always share a block."""
    names = list(sample.space.schema)
    # Sorting by name makes the result independent of the column order when distances are tied.
    order = np.argsort(names)
    correlations = _compute_rank_correlations(sample)[np.ix_(order, order)]
    merges = _link_completely(correlations)
    block_labels = np.arange(len(names))
    cluster_labels = np.arange(len(names))
    for first, second, correlation in merges:
        pair = order[[first, second]]
        cluster_labels[np.isin(cluster_labels, cluster_labels[pair])] = cluster_labels[pair[0]]
        if correlation >= MIN_BLOCK_CORRELATION:
            block_labels[np.isin(block_labels, block_labels[pair])] = block_labels[pair[0]]
    for note in graph.notes:
        indices = [names.index(name) for name in note.columns if name in names]
        if note.kind == "equal" and indices:
            for labels in (block_labels, cluster_labels):
                labels[np.isin(labels, labels[indices])] = labels[indices[0]]
    return FeatureClusters(block_labels.tolist(), cluster_labels.tolist())


def _compute_rank_correlations(sample: TrainingSample) -> np.ndarray:
    """Return absolute Spearman correlations, or 0 for a feature whose values have no order."""
    unit_vectors = np.zeros((len(sample.space.schema), len(sample.data)))
    for vector, (name, column) in zip(unit_vectors, sample.space.schema.items(), strict=True):
        if column.is_usable and (column.is_ordered or len(column.levels) == 2):
            ranks = pd.Series(column.encode_values(sample.feature_table[name])).rank()
            centered = np.nan_to_num((ranks - ranks.mean()).to_numpy())
            vector[:] = centered / (np.linalg.norm(centered) or 1)
    return np.abs(unit_vectors @ unit_vectors.T).round(9)


def _link_completely(correlations: np.ndarray) -> list[tuple[int, int, float]]:
    """Return each merge down to `MIN_CLUSTER_CORRELATION`: two members and the linkage."""
    linkages = correlations.copy()
    np.fill_diagonal(linkages, 0)
    merges = []
    while linkages.max() >= MIN_CLUSTER_CORRELATION:
        first, second = divmod(int(linkages.argmax()), len(linkages))
        merges.append((first, second, float(linkages[first, second])))
        linkages[first] = linkages[:, first] = np.minimum(linkages[first], linkages[second])
        linkages[second] = linkages[:, second] = 0
    return merges
