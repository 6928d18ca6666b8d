"""Chooses the sets of points that a page lets its reader strike. An offline page stores each."""

from itertools import combinations
from math import comb

from xai_causal.argumentation.debate import UNBACKED_VERDICTS
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.rendering.detail import list_displayable_indices
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.statements.points import has_printed_backing

MAX_STRIKE_SETS = 256  # every subset of 8 points
REDUCED_STRIKE_SETS = 64  # every subset of 6 points, for reports and incomplete rows


def is_printed_as_unbacked(explanation: ExplanationData, argument_index: int) -> bool:
    argument = explanation.arguments[argument_index]
    is_unbacked = argument.backing in UNBACKED_VERDICTS
    return is_unbacked and has_printed_backing(explanation.context, argument)


def plan_strike_sets(explanation: ExplanationData, max_count: int) -> list[tuple[int, ...]]:
    """Return non-empty sets of ascending argument indices.

    These are all subsets of the displayable arguments, up to the largest size that `max_count`
    allows. Beyond it come the subsets of the leading arguments, and the unbacked arguments.
    """
    indices = list_displayable_indices(ExplanationFormatter(explanation))
    strike_sets: list[tuple[int, ...]] = []
    for size in range(len(indices) + 1):
        if len(strike_sets) + comb(len(indices), size) > max_count:
            break
        strike_sets += combinations(indices, size)
    leading = explanation.debate.leading
    for size in range(len(leading) + 1):
        strike_sets += combinations(leading, size)
    # A shorter style prints only the strongest of them, so each prefix is needed.
    unbacked = tuple(index for index in indices if is_printed_as_unbacked(explanation, index))
    strike_sets += [unbacked[: count + 1] for count in range(len(unbacked))]
    return list(dict.fromkeys(filter(None, strike_sets)))
