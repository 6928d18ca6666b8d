"""Row-level correlations between features that are close in the causal graph.

The correlation of features a and b in a row is Pearson's r between the indicators "has this row's
level of a" and "has this row's level of b". Edge correlations are exactly that. Feature
correlations, which group features into arguments, take the maximum r over poolings of the levels:
a bin is also pooled with all lower or all higher bins, since a middle bin says little alone, and a
category with all whose main effect has the same sign, as "never married" with "divorced".
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xai_causal.attribution.causal_model import CausalModel
from xai_causal.attribution.engine import MainEffects
from xai_causal.data.batch_bins import BinEncoder, build_bin_encoder
from xai_causal.data.row_batch import RowBatch
from xai_causal.data.schema import Schema
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import evaluate_splines
from xai_causal.graph.structure import Edge, Graph
from xai_causal.models.decision import DecisionRule

MIN_CORRELATION = 0.35  # at this r, two indicators share an eighth of their variance
# A lower threshold for pooled categories would group any features whose effects share a sign.
MIN_POOLED_CORRELATION = 0.6
MAX_NEIGHBOR_COUNT = 12  # the neighbors of a feature of higher degree are not paired through it
CLAIM_INDEX = -1  # the last column of the codes, which is the second member of an outcome edge

type IndexPair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class PairwiseLookupTables:
    """One table per pair of features, indexed by their level codes and read for many rows."""

    first_indices: np.ndarray  # (pairs,)
    second_indices: np.ndarray  # (pairs,)
    flat_values: np.ndarray  # all tables, raveled and concatenated
    offsets: np.ndarray  # (pairs,): the start of each table in `flat_values`
    column_counts: np.ndarray  # (pairs,)

    def get_values(self, codes: np.ndarray) -> np.ndarray:
        """Return an array (rows, pairs) for the level codes (rows, features)."""
        table_rows = codes[:, self.first_indices] + 1
        table_columns = codes[:, self.second_indices] + 1
        return self.flat_values[self.offsets + table_rows * self.column_counts + table_columns]


@dataclass(frozen=True, eq=False)
class EdgeCorrelations:
    """Correlation tables: one per edge between features, and one per class for an outcome edge."""

    bin_encoder: BinEncoder
    claim_labels: Mapping[str, Any]  # the class label of each claim name, such as "Survived=1"
    edge_targets: list[tuple[Edge, str]]  # for each table, its edge and its feature or claim
    tables: PairwiseLookupTables

    def encode_rows(self, rows: RowBatch) -> np.ndarray:
        """Return each feature's level code in the graph, and zeros in the column `CLAIM_INDEX`."""
        return np.column_stack([self.bin_encoder.encode_rows(rows), np.zeros(len(rows), dtype=int)])


class _LevelPoolings(NamedTuple):
    masks: np.ndarray  # (poolings, levels, levels); the first pooling is the identity
    is_categorical: bool


def build_edge_correlations(
    graph: Graph, schema: Schema, decision: DecisionRule
) -> EdgeCorrelations:
    """Arrange the correlations that are stored on the edges of `graph` for lookup by row."""
    feature_indices = {name: index for index, name in enumerate(schema)}
    claim_labels = {f"{graph.target}={label}": label for label in decision.class_labels}
    outcome_bins = graph.bins[graph.target]
    edge_targets = []
    pairs = []
    tables = []
    for edge in graph.edges:
        correlations = np.array(edge.r, dtype=float)
        if edge.target != graph.target:
            table_by_target = {edge.target: correlations}
        elif len(outcome_bins.names) == 1:
            # The outcome is numeric, so a positive correlation supports the higher claim.
            table_by_target = dict(zip(claim_labels, (-correlations, correlations), strict=False))
        else:
            class_codes = outcome_bins.encode_values(pd.Series(decision.class_labels))
            table_by_target = {
                claim_name: correlations[:, [code]]
                for claim_name, code in zip(claim_labels, class_codes, strict=True)
                if code >= 0
            }
        for target, table in table_by_target.items():
            edge_targets.append((edge, target))
            pairs.append((feature_indices[edge.source], feature_indices.get(target, CLAIM_INDEX)))
            tables.append(table)
    return EdgeCorrelations(
        bin_encoder=build_bin_encoder(schema, graph.bins),
        claim_labels=claim_labels,
        edge_targets=edge_targets,
        tables=_build_lookup_tables(pairs, tables),
    )


def compute_feature_correlations(
    sample: TrainingSample,
    causal_model: CausalModel,
    main_effects: MainEffects,
    edge_correlations: EdgeCorrelations,
    excluded_features: Collection[str],
) -> PairwiseLookupTables:
    """Return the pooled correlations of features that are adjacent or share a neighbor."""
    graph = causal_model.graph
    names = list(sample.space.schema)
    pairs, edge_tables = _find_feature_pairs(graph, names, excluded_features)
    codes = edge_correlations.encode_rows(RowBatch.from_frame(sample.space, sample.data))
    poolings = {
        index: _build_level_poolings(sample, graph, main_effects, names[index], index, codes)
        for index in {index for pair in pairs for index in pair}
    }
    # Two add-ons that both require a phone line are not correlated among those who have a line.
    implied_groups = [
        set(rule.facts) for rule in causal_model.rules if getattr(rule, "fallback_values", ())
    ]

    tables = {}
    for first, second in pairs:
        correlations = _compute_indicator_correlations(
            poolings[first].masks, poolings[second].masks, codes[:, first], codes[:, second]
        )
        unpooled = edge_tables.get((first, second), correlations[0, 0])
        correlations[0, 0] = unpooled
        is_implied = any({names[first], names[second]} <= group for group in implied_groups)
        min_pooled = np.inf if is_implied else MIN_POOLED_CORRELATION
        if poolings[first].is_categorical:
            correlations[1] *= correlations[1] >= min_pooled
        if poolings[second].is_categorical:
            correlations[:, 1] *= correlations[:, 1] >= min_pooled
        table = np.where(unpooled > 0, correlations.max(axis=(0, 1)), unpooled)
        if table.max() >= MIN_CORRELATION:
            tables[first, second] = table
    return _build_lookup_tables(list(tables), list(tables.values()))


def _build_lookup_tables(pairs: list[IndexPair], tables: list[np.ndarray]) -> PairwiseLookupTables:
    # A leading row and column of NaN serve the code -1, which marks a value that has no level.
    padded_tables = [np.pad(table, (1, 0), constant_values=np.nan) for table in tables]
    first_indices, second_indices = np.array(pairs, dtype=int).reshape(-1, 2).T
    return PairwiseLookupTables(
        first_indices=first_indices,
        second_indices=second_indices,
        flat_values=np.concatenate([*(table.ravel() for table in padded_tables), []]),
        offsets=np.cumsum([0, *(table.size for table in padded_tables)])[:-1],
        column_counts=np.array([table.shape[1] for table in padded_tables], dtype=int),
    )


def _find_feature_pairs(
    graph: Graph, names: list[str], excluded_features: Collection[str]
) -> tuple[list[IndexPair], dict[IndexPair, np.ndarray]]:
    """Return the pairs within two edges of each other, and the tables of the adjacent pairs."""
    feature_indices = {name: index for index, name in enumerate(names)}
    excluded_nodes = {graph.target, *excluded_features}
    neighbors: list[set[int]] = [set() for _ in names]
    edge_tables = {}
    for edge in graph.edges:
        if edge.source in excluded_nodes or edge.target in excluded_nodes:
            continue
        source = feature_indices[edge.source]
        target = feature_indices[edge.target]
        neighbors[source].add(target)
        neighbors[target].add(source)
        if source < target:
            edge_tables[source, target] = np.array(edge.r)
        else:
            edge_tables[target, source] = np.array(edge.r).T

    pairs = set(edge_tables)
    for neighborhood in neighbors:
        if len(neighborhood) <= MAX_NEIGHBOR_COUNT:
            pairs.update(combinations(sorted(neighborhood), 2))
    return sorted(pairs), edge_tables


def _build_level_poolings(
    sample: TrainingSample,
    graph: Graph,
    main_effects: MainEffects,
    name: str,
    feature_index: int,
    codes: np.ndarray,
) -> _LevelPoolings:
    """Return, for each pooling, the mask of the levels that each level is pooled with."""
    bins = graph.bins[name]
    level_count = len(bins.names)
    identity = np.eye(level_count)
    if sample.space.schema[name].is_ordered and not bins.pooled:
        is_ranked = np.arange(level_count) < level_count - bins.missing
        lower_levels = np.maximum(identity, np.tri(level_count) * np.outer(is_ranked, is_ranked))
        masks = np.stack([identity, lower_levels, lower_levels.T])
        return _LevelPoolings(masks, is_categorical=False)

    coefficients = main_effects.spline_coefficients[[feature_index]]
    effects = evaluate_splines(coefficients, sample.knot_coordinates[name][:, None])[:, 0]
    dominant_effects = effects[:, effects.var(axis=0).argmax()]
    level_effects = np.bincount(
        codes[:, feature_index] + 1, weights=dominant_effects, minlength=level_count + 1
    )[1:]
    has_same_sign = np.equal.outer(level_effects > 0, level_effects > 0)
    return _LevelPoolings(np.stack([identity, has_same_sign]), is_categorical=True)


def _compute_indicator_correlations(
    first_masks: np.ndarray,
    second_masks: np.ndarray,
    first_codes: np.ndarray,
    second_codes: np.ndarray,
) -> np.ndarray:
    """Return r with shape (first poolings, second poolings, first levels, second levels)."""
    shape = (first_masks.shape[-1] + 1, second_masks.shape[-1] + 1)
    flat_codes = (first_codes + 1) * shape[1] + second_codes + 1
    counts = np.bincount(flat_codes, minlength=shape[0] * shape[1]).reshape(shape)
    frequencies = counts[1:, 1:] / len(flat_codes)

    first_rates = (first_masks @ frequencies.sum(axis=1))[:, None, :, None]
    second_rates = (second_masks @ frequencies.sum(axis=0))[:, None]
    joint_rates = (first_masks @ frequencies)[:, None] @ second_masks.transpose(0, 2, 1)
    covariances = joint_rates - first_rates * second_rates
    variance_products = first_rates * (1 - first_rates) * second_rates * (1 - second_rates)
    return (covariances / np.sqrt(np.maximum(variance_products, 1e-9))).clip(-1, 1)
