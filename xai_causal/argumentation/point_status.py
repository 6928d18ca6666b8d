"""Which of a page's points stand and which are defeated, under Dung's grounded semantics.

The points for and against the prediction attack each other. The model's decision, given all facts
that are not struck, is one more argument, which attacks the side that it rejects. A decision
within its error of a tie attacks both sides and itself, which leaves everything undecided. The
points of one side have the same attacks, so each side is solved as one node.
"""

from functools import cache
from typing import Literal

from xai_causal.argumentation.feature_attributions import Side
from xai_causal.argumentation.framework import compute_extensions

type PointStatus = Literal["stands", "defeated", "undecided"]

SIDES: tuple[Side, ...] = ("for", "against")
DECISION_NODE = "decision"


@cache
def solve_point_statuses(accepted_side: Side | None) -> dict[str, PointStatus]:
    """Return the status of each side. `accepted_side` is None if the decision is a tie."""
    attacks = [("for", "against"), ("against", "for")]
    attacks += [(DECISION_NODE, side) for side in SIDES if side != accepted_side]
    if accepted_side is None:
        attacks.append((DECISION_NODE, DECISION_NODE))
    (extension,) = compute_extensions([DECISION_NODE, *SIDES], attacks, "grounded")
    defeated = {target for attacker, target in attacks if attacker in extension}
    return {
        side: "stands" if side in extension else "defeated" if side in defeated else "undecided"
        for side in SIDES
    }
