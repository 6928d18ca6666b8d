"""Background knowledge that constrains causal discovery."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product

import numpy as np

from xai_causal.errors import XaiCausalError, check_choices


@dataclass(frozen=True)
class Knowledge:
    """Background knowledge about the causal graph.

    Attributes:
        tiers: Groups of columns in causal order. No column causes one in an earlier tier, and a
            column in no tier is unconstrained.
        require: The (cause, effect) pairs that must be arrows.
        forbid: The (cause, effect) pairs that must not be arrows. A pair that is forbidden in both
            directions has no edge.
    """

    tiers: Sequence[Sequence[str]] = ()
    require: Sequence[Sequence[str]] = ()
    forbid: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        for field in ("tiers", "require", "forbid"):
            object.__setattr__(self, field, _coerce_name_groups(field, getattr(self, field)))
        for field, pairs in (("require", self.require), ("forbid", self.forbid)):
            for pair in pairs:
                if len(pair) != 2 or pair[0] == pair[1]:
                    raise XaiCausalError(
                        f"Each edge in `{field}` must name 2 different columns, a cause and its "
                        f"effect, got {list(pair)}."
                    )
        tier_counts = Counter(name for tier in self.tiers for name in dict.fromkeys(tier))
        for name, count in tier_counts.items():
            if count > 1:
                raise XaiCausalError(f"Column {name!r} is in more than one tier of `tiers`.")
        for cause, effect in self.require:
            if (cause, effect) in self.forbid:
                raise XaiCausalError(f"{cause!r} -> {effect!r} is both required and forbidden.")
        if cycle := find_cycle(self.require):
            raise XaiCausalError(f"The required edges form a cycle: {cycle}.")
        if cycle := find_cycle(self._list_precedence_pairs()):
            raise XaiCausalError(f"The required edges contradict the tiers: {cycle}.")

    @property
    def required_columns(self) -> set[str]:
        """The endpoints of the required edges."""
        return {name for pair in self.require for name in pair}

    def check_columns(self, columns: Collection[str], target: str) -> None:
        """Raise an error if a name is not in `columns`, or if `target` precedes any column."""
        for group in (*self.tiers, *self.require, *self.forbid):
            check_choices("column", group, columns)
        for earlier, later in self._list_precedence_pairs():
            if earlier == target:
                raise XaiCausalError(
                    f"The outcome {target!r} causes no column, so it cannot come before {later!r}."
                )

    def rename_columns(self, rename: Callable[[Sequence[str]], Sequence[str]]) -> Knowledge:
        """Apply `rename` to each tier and edge, and drop the edges whose endpoints merge."""
        return Knowledge(
            tiers=[rename(tier) for tier in self.tiers],
            require=[pair for pair in map(rename, self.require) if len(pair) == 2],
            forbid=[pair for pair in map(rename, self.forbid) if len(pair) == 2],
        )

    def to_edge_constraints(self, names: Sequence[str]) -> EdgeConstraints:
        """Return this knowledge as matrices over `names`, the last of which is the outcome."""
        indices = {name: index for index, name in enumerate(names)}

        def build_matrix(pairs: Iterable[Sequence[str]]) -> np.ndarray:
            matrix = np.zeros((len(names), len(names)), dtype=bool)
            for cause, effect in pairs:
                if cause in indices and effect in indices:
                    matrix[indices[cause], indices[effect]] = True
            return matrix

        precedes = build_matrix(self._list_precedence_pairs(indices))
        precedes[:-1, -1] = True
        for index in range(len(names)):  # Warshall's algorithm gives the transitive closure.
            precedes[precedes[:, index]] |= precedes[index]
        return EdgeConstraints(
            required=build_matrix(self.require),
            forbidden=build_matrix(self.forbid) | precedes.T,
            precedes=precedes,
        )

    def _list_precedence_pairs(self, names: Collection[str] | None = None) -> list[Sequence[str]]:
        """List the required edges, and the pairs from consecutive tiers within `names`."""
        tiers = [[name for name in tier if names is None or name in names] for tier in self.tiers]
        pairs = list(self.require)
        for earlier_tier, later_tier in pairwise(filter(None, tiers)):
            pairs += product(earlier_tier, later_tier)
        return pairs


@dataclass(frozen=True)
class EdgeConstraints:
    """Boolean matrices indexed by [cause, effect]. `precedes` is the known partial causal order."""

    required: np.ndarray
    forbidden: np.ndarray
    precedes: np.ndarray


def find_cycle(arrows: Iterable[Sequence[str]]) -> str | None:
    """Return one cycle among the (cause, effect) `arrows` as text, or None if they are acyclic."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for cause, effect in arrows:
        sorter.add(effect, cause)
    try:
        sorter.prepare()
    except CycleError as error:
        return " -> ".join(map(repr, error.args[1]))
    return None


def _coerce_name_groups(field: str, groups: Iterable[Iterable[str]]) -> tuple[tuple[str, ...], ...]:
    def is_collection(value: object) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str)

    if is_collection(groups):
        group_list = list(groups)
        if all(map(is_collection, group_list)):
            return tuple(tuple(map(str, group)) for group in group_list)
    raise XaiCausalError(
        f"`{field}` must be a list of lists of column names, such as [['a', 'b']], got {groups!r}."
    )
