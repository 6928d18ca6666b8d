"""What the coalition values v(S) of a row's leading arguments show: a debate, and interactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from xai_causal.argumentation.arguments import Argument
from xai_causal.argumentation.feature_attributions import Interaction
from xai_causal.argumentation.framework import NO_CLAIM, PositionFramework
from xai_causal.attribution.engine import CoalitionValues
from xai_causal.models.decision import DecisionRule

MAX_DEBATE_ARGUMENTS = 4  # their 16 coalitions cost half as much as the Shapley values
MIN_DEBATE_WEIGHT_FRACTION = 0.03  # of the sum of the absolute weights of all arguments
MAX_REMOVED_ARGUMENTS = 3  # a prediction that survives this many removals has no hinge
PROBABILITY_CLIP = 1e-6  # closer to 0 or 1, a float32 probability has no usable log-odds
MIN_INTERACTION_FRACTION = 0.1  # of the larger weight of the two arguments
MIN_LOG_ODDS_INTERACTION = 0.01  # above the rounding error of a float32 model
MIN_LINK_SCALE_FRACTION = 0.25  # of an interaction, which must remain on the log or log-odds scale
UNBACKED_VERDICTS = ("unconfirmed", "contradicted")

MoveKind = Literal[
    "presumption", "opening", "objection", "reply", "together", "not_enough", "hinge"
]


class Move(NamedTuple):
    """A step from one position to a larger one. `score` is v(S) for the features `facts`."""

    kind: MoveKind
    facts: tuple[str, ...]  # all features of the position
    added: tuple[str, ...]
    score: float
    claim: Any
    arguments: tuple[int, ...]  # the indices in `Explanation.arguments` of the added arguments


class Objection(NamedTuple):
    """Added to the arguments `given`, `move` overturns the prediction, and `answer` restores it."""

    given: tuple[int, ...]
    move: Move
    answer: Move


class Dissent(NamedTuple):
    """The model would predict `claim` without the leading arguments that the data does not back."""

    claim: Any
    cause: str  # the backing of the strongest such argument for the prediction
    fact: str  # the top feature of that argument


@dataclass(frozen=True)
class Debate:
    """The objections to a prediction and the replies to them."""

    leading: tuple[int, ...]  # indices in `Explanation.arguments`
    moves: tuple[Move, ...]  # the main line, in which each move defeats the previous one
    objections: tuple[Objection, ...]
    failed_objection: Move | None  # all leading arguments against, if they overturn nothing
    hinge: Move | None  # the different claim that results from marginalizing out `hinge.added`


@dataclass(frozen=True)
class DebatePlan:
    """The coalitions to evaluate for one row: all subsets of `leading_indices`, then removals."""

    arguments: Sequence[Argument]
    leading_indices: list[int]
    hinge_removals: list[list[int]]  # growing prefixes of the leading arguments for the prediction
    dissent_removal: list[int]  # the unbacked leading arguments, if one of them is in favor

    @property
    def subset_count(self) -> int:
        return 1 << len(self.leading_indices)

    def build_coalition_masks(self, model_features: Sequence[str]) -> np.ndarray:
        """Return boolean masks with shape (coalitions, model features)."""
        argument_by_feature = {
            name: index for index, argument in enumerate(self.arguments) for name in argument.facts
        }
        removals = list(filter(None, [*self.hinge_removals, self.dissent_removal]))
        argument_masks = np.zeros((self.subset_count + len(removals), len(self.arguments)), bool)
        subset_masks = _build_subset_masks(len(self.leading_indices))
        argument_masks[: self.subset_count, self.leading_indices] = subset_masks
        argument_masks[self.subset_count :] = True
        for coalition_index, removal in enumerate(removals, start=self.subset_count):
            argument_masks[coalition_index, removal] = False
        return argument_masks.take([argument_by_feature[name] for name in model_features], axis=1)


@cache
def _build_subset_masks(item_count: int) -> np.ndarray:
    """Return the mask of each subset, in the order of their bitmasks, (subsets, items)."""
    return (np.arange(1 << item_count)[:, None] >> np.arange(item_count) & 1).astype(bool)


def plan_debate(arguments: Sequence[Argument], *, has_outcomes: bool) -> DebatePlan:
    """Choose the leading arguments. Without outcomes nothing is confirmed, so none dissents."""
    min_weight = MIN_DEBATE_WEIGHT_FRACTION * sum(abs(argument.weight) for argument in arguments)
    reasons = {index: argument for index, argument in enumerate(arguments) if argument.side}
    candidates = [index for index in reasons if abs(reasons[index].weight) >= min_weight]
    leading = candidates[:MAX_DEBATE_ARGUMENTS]
    removable = [index for index in leading if reasons[index].side == "for"][:MAX_REMOVED_ARGUMENTS]
    unbacked = list_unbacked_indices(arguments, leading)
    may_dissent = has_outcomes and any(reasons[index].side == "for" for index in unbacked)
    return DebatePlan(
        arguments=arguments,
        leading_indices=leading,
        hinge_removals=[removable[: count + 1] for count in range(len(removable))],
        dissent_removal=unbacked if may_dissent else [],
    )


def list_unbacked_indices(arguments: Sequence[Argument], indices: Iterable[int]) -> list[int]:
    """Return those of `indices` whose argument is unconfirmed or contradicted."""
    return [index for index in indices if arguments[index].backing in UNBACKED_VERDICTS]


@dataclass(frozen=True)
class DebateBuilder:
    """Builds the debate. `claims` and `scores` follow the order of the plan's coalition masks."""

    plan: DebatePlan
    positions: PositionFramework
    claims: Sequence[int | None]
    scores: Sequence[float]
    row_score: float
    class_labels: Sequence[Any]

    def build_debate(self) -> Debate:
        objections = self._find_objections()
        return Debate(
            leading=tuple(self.plan.leading_indices),
            moves=self._build_main_line(),
            objections=objections,
            failed_objection=None if objections else self._find_failed_objection(),
            hinge=self._find_hinge(),
        )

    def find_dissent(self) -> Dissent | None:
        if not self.plan.dissent_removal:
            return None
        claim = self._get_overturning_claim(-1)
        if claim is None:
            return None
        removed = (self.plan.arguments[index] for index in self.plan.dissent_removal)
        strongest = next(argument for argument in removed if argument.side == "for")
        return Dissent(self.class_labels[claim], cause=strongest.backing, fact=strongest.facts[0])

    def _build_main_line(self) -> tuple[Move, ...]:
        moves = []
        if self.claims[0] != NO_CLAIM:
            moves.append(self._build_move("presumption", 0, previous=0))
        for previous, position in pairwise(self.positions.trace_main_line()):
            kind: MoveKind = "objection"
            if position in self.positions.grounded_extension:
                kind = "reply" if moves else "opening"
            moves.append(self._build_move(kind, position, previous))
        return tuple(moves)

    def _find_objections(self) -> tuple[Objection, ...]:
        """Return one objection for each set of added arguments that overturns the prediction."""
        objections: dict[int, Objection] = {}
        for attacker, target in self.positions.attacks:
            added = attacker & ~target
            if target in self.positions.grounded_extension and added not in objections:
                reply = self.positions.find_accepted_attacker(attacker)
                objections[added] = Objection(
                    given=self._get_argument_indices(target),
                    move=self._build_move("objection", attacker, previous=target),
                    answer=self._build_move("reply", reply, previous=attacker),
                )
        return tuple(objections.values())

    def _find_failed_objection(self) -> Move | None:
        opposing_coalition = sum(
            1 << bit
            for bit, index in enumerate(self.plan.leading_indices)
            if self.plan.arguments[index].side == "against"
        )
        if opposing_coalition and opposing_coalition in self.positions.grounded_extension:
            return self._build_move("not_enough", opposing_coalition, previous=0)
        return None

    def _find_hinge(self) -> Move | None:
        """Return the smallest removal of leading arguments that changes the prediction."""
        for index, removal in enumerate(self.plan.hinge_removals, start=self.plan.subset_count):
            claim = self._get_overturning_claim(index)
            if claim is not None:
                return Move(
                    kind="hinge",
                    facts=(),
                    added=self._get_feature_names(removal),
                    score=self.scores[index],
                    claim=self.class_labels[claim],
                    arguments=tuple(removal),
                )
        return None

    def _get_overturning_claim(self, coalition_index: int) -> int | None:
        claim = self.claims[coalition_index]
        if self.claims[0] == NO_CLAIM:
            # The threshold is the baseline, to which removing every strong argument returns.
            total_weight = sum(abs(argument.weight) for argument in self.plan.arguments)
            distance = abs(self.scores[coalition_index] - self.scores[0])
            if distance < MIN_DEBATE_WEIGHT_FRACTION * total_weight:
                return None
        return None if claim == self.positions.accepted_claim_index else claim

    def _build_move(self, kind: MoveKind, position: int, previous: int) -> Move:
        added_indices = self._get_argument_indices(position & ~previous)
        if position == self.positions.full_coalition:
            kind = "together"
            feature_names = self._get_feature_names(range(len(self.plan.arguments)))
            score = self.row_score
        else:
            feature_names = self._get_feature_names(self._get_argument_indices(position))
            score = self.scores[position]
        return Move(
            kind=kind,
            facts=feature_names,
            added=self._get_feature_names(added_indices),
            score=score,
            claim=self.class_labels[self.positions.claim_by_position[position]],
            arguments=added_indices,
        )

    def _get_argument_indices(self, position: int) -> tuple[int, ...]:
        leading = self.plan.leading_indices
        return tuple(index for bit, index in enumerate(leading) if position >> bit & 1)

    def _get_feature_names(self, argument_indices: Iterable[int]) -> tuple[str, ...]:
        arguments = self.plan.arguments
        return tuple(name for index in argument_indices for name in arguments[index].facts)


def find_interactions(
    values: CoalitionValues,
    arguments: Sequence[Argument],
    decision: DecisionRule,
    class_index: int,
    rival_index: int,
) -> tuple[Interaction, ...]:
    """Return the significant terms v(ab) - v(a) - v(b) + v() among the leading `arguments`.

    `values` is indexed by the bitmask of each coalition.
    """
    pairs = list(combinations(range(len(arguments)), 2))
    if not pairs:
        return ()
    coalitions = [[1 << first | 1 << second, 1 << first, 1 << second, 0] for first, second in pairs]
    outputs = values.samples[coalitions]  # (pairs, 4, samples, outputs)
    scores = outputs[..., decision.get_output_index(class_index)]
    effects, errors = _estimate_second_difference(scores, values.weights)
    min_effects = [MIN_INTERACTION_FRACTION * abs(arguments[first].weight) for first, _ in pairs]
    is_significant = np.abs(effects) > np.maximum(2 * errors, min_effects)

    # A sigmoid or an exponential makes additive effects look like an interaction.
    if is_significant.any() and decision.scale_name in ("probability", "value"):
        if decision.task != "regression":
            rival_scores = 1 - scores if decision.task == "binary" else outputs[..., rival_index]
            is_significant &= _persists_in_log_odds(effects, scores, rival_scores, values.weights)
        elif scores.min() > 0:
            log_effects, _ = _estimate_second_difference(np.log(scores), values.weights)
            rescaled_effects = np.abs(log_effects) * scores.mean()
            is_significant &= rescaled_effects > MIN_LINK_SCALE_FRACTION * np.abs(effects)

    interactions = []
    for index in np.flatnonzero(is_significant):
        first, second = pairs[index]
        interaction = Interaction(
            first=arguments[first].facts[0],
            second=arguments[second].facts[0],
            effect=float(effects[index]),
            error=float(errors[index]),
        )
        interactions.append(interaction)
    return tuple(interactions)


def _persists_in_log_odds(
    effects: np.ndarray, scores: np.ndarray, rival_scores: np.ndarray, weights: np.ndarray | float
) -> np.ndarray:
    """Return whether each interaction of probabilities is also one on the log-odds scale."""
    odds = np.maximum(scores, PROBABILITY_CLIP) / np.maximum(rival_scores, PROBABILITY_CLIP)
    # Clipping is nonlinear too, so a sample with a clipped probability contributes zero.
    is_unclipped = (np.minimum(scores, rival_scores) > PROBABILITY_CLIP).all(axis=1, keepdims=True)
    log_effects, log_errors = _estimate_second_difference(np.log(odds) * is_unclipped, weights)
    thresholds = np.maximum(2 * log_errors, MIN_LOG_ODDS_INTERACTION)
    has_same_sign = np.sign(effects) * log_effects > thresholds
    sigmoid_slopes = (scores * (1 - scores)).mean(axis=(1, 2))
    is_large = np.abs(log_effects) * sigmoid_slopes > MIN_LINK_SCALE_FRACTION * np.abs(effects)
    return has_same_sign & is_large


def _estimate_second_difference(
    scores: np.ndarray, weights: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard error of each pair's term, from scores (pairs, 4, samples)."""
    terms = (scores[:, 0] - scores[:, 1] - scores[:, 2] + scores[:, 3]) * weights
    sample_count = terms.shape[1]
    means = terms.sum(axis=1) / sample_count  # `mean` and `std` have several times the overhead
    deviations = terms - means[:, None]
    variances = np.vecdot(deviations, deviations) / max(1, sample_count - 1)
    return means, np.sqrt(variances / sample_count)
