"""The records that the tests of a review return."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from xai_causal.inspection.review.conditions import Condition
from xai_causal.inspection.review.statements import ReviewStatement

type FindingKind = Literal[
    "leak", "contradicted", "unconfirmed", "unstable", "drift", "weak_segment"
]
MAX_EXAMPLE_ROWS = 3


@dataclass(frozen=True, eq=False)
class Finding:
    kind: FindingKind
    features: tuple[str, ...]
    importance: float  # the features' share of the mean absolute Shapley values
    excess_error: float | None  # the share of the model's error that the finding accounts for
    statements: tuple[ReviewStatement, ...]
    example_indices: list[int]  # into all reviewed rows
    conditions: tuple[Condition, ...] = ()  # of a segment, or of the values that drifted


def select_examples(row_indices: np.ndarray, priorities: np.ndarray) -> list[int]:
    """Return the `row_indices` with the highest `priorities`."""
    return row_indices[np.argsort(-priorities, kind="stable")[:MAX_EXAMPLE_ROWS]].tolist()
