"""Compare a stored answer with a recomputed one, up to floating-point rounding."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from xai_causal._utils.types import JsonObject

TOLERANCE = 1e-5  # above float32 rounding; for a score, a fraction of the range of the scores
INPUT_TOLERANCE = 1e-9

_IGNORED_KEYS = frozenset({"id", "title", "options", "provenance"})
_INPUT_KEYS = frozenset({"value", "before", "after"})
_SCORE_KEYS = frozenset(
    {"prediction", "score", "baseline", "threshold", "low", "high", "strengths", "differences"}
    | {"direct", "error", "total", "weight", "flow", "effect", "interaction"}
)


class Difference(NamedTuple):
    key: str  # a dotted path, such as "reasons.Age.direct"
    recorded: Any
    replayed: Any


def find_differences(
    recorded: JsonObject, replayed: JsonObject, score_range: float
) -> list[Difference]:
    """Compare the keys that both answers have. Another release may write more or fewer keys."""
    recorded = _index_reasons(recorded)
    replayed = _index_reasons(replayed)
    return [
        difference
        for key in replayed
        if key in recorded and key not in _IGNORED_KEYS
        for difference in _iter_differences((key,), recorded[key], replayed[key], score_range)
    ]


def parse_cells(recorded: JsonObject, replayed: JsonObject) -> JsonObject:
    """Return a table's record with numbers and booleans where `replayed` has them."""
    parsed = dict(recorded)
    for key, cell in recorded.items():
        if isinstance(cell, str) and isinstance(replayed.get(key), int | float):
            with suppress(ValueError):  # the text is then reported as a difference
                parsed[key] = json.loads(cell.lower())
    return parsed


def _index_reasons(answer: JsonObject) -> JsonObject:
    """Key the reasons by feature, since rounding may reorder those with equal effects."""
    if "reasons" not in answer:
        return answer
    return answer | {"reasons": {reason["column"]: reason for reason in answer["reasons"]}}


def _iter_differences(
    path: tuple[str, ...], recorded: Any, replayed: Any, score_range: float
) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        for key in recorded | replayed:
            yield from _iter_differences(
                (*path, key), recorded.get(key), replayed.get(key), score_range
            )
    elif isinstance(recorded, list) and isinstance(replayed, list):
        if len(recorded) != len(replayed):
            yield Difference(".".join((*path, "length")), len(recorded), len(replayed))
        for index, items in enumerate(zip(recorded, replayed, strict=False)):
            yield from _iter_differences((*path, str(index)), *items, score_range)
    elif recorded != replayed and not _is_rounding(path, recorded, replayed, score_range):
        yield Difference(".".join(path), recorded, replayed)


def _is_rounding(path: tuple[str, ...], recorded: Any, replayed: Any, score_range: float) -> bool:
    if not (isinstance(recorded, int | float) and isinstance(replayed, float)):
        return False
    if path[-1] in _INPUT_KEYS or "valid_range" in path:
        return math.isclose(recorded, replayed, rel_tol=INPUT_TOLERANCE)
    is_score = _SCORE_KEYS.intersection(path[-2:]) or path[0].startswith("direct_")
    absolute_tolerance = TOLERANCE * (score_range if is_score else 1)
    return math.isclose(recorded, replayed, rel_tol=TOLERANCE / 10, abs_tol=absolute_tolerance)
