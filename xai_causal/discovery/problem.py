"""The validated input of the graph search. Building it raises the errors in the user's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd

from xai_causal.constraints.kinds import Constraint
from xai_causal.data.schema import Schema
from xai_causal.discovery.alternatives import ALGORITHMS
from xai_causal.discovery.sample import DiscoverySample, prepare_sample
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.graph.knowledge import Knowledge
from xai_causal.graph.structure import Note

MAX_BOOTSTRAP = 1_000


@dataclass(frozen=True)
class SearchOptions:
    """The options of the search, which `discover` describes."""

    alpha: float = 0.01
    refine: bool = True
    bootstrap: int = 20
    cuts: Mapping[str, Sequence[object]] | None = None
    algorithm: str = "fci"
    random_state: int | None = 0


@dataclass(frozen=True)
class DiscoveryProblem:
    frame: pd.DataFrame  # the features and the outcome, on all rows
    sample: DiscoverySample
    knowledge: Knowledge
    rules: Sequence[Constraint]
    options: SearchOptions
    rng: np.random.Generator  # in its state after sampling the rows


def build_discovery_problem(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    target_kind: str | None,
    *,
    knowledge: Knowledge,
    rules: Sequence[Constraint],
    options: SearchOptions,
) -> DiscoveryProblem:
    """Validate the arguments, and sample and bin `frame`. `schema` describes its features."""
    _check_options(options.alpha, options.bootstrap, options.algorithm, options.random_state)
    knowledge.check_columns(frame.columns, target)
    rng = np.random.default_rng(options.random_state)
    sample = prepare_sample(frame, schema, target, target_kind, cuts=options.cuts or {}, rng=rng)
    _check_required_columns(sample.notes, knowledge)
    return DiscoveryProblem(frame, sample, knowledge, rules, options, rng)


def _check_options(
    alpha: object, bootstrap: object, algorithm: object, random_state: object
) -> None:
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise XaiCausalError(f"alpha must be a number between 0 and 1, got {alpha!r}.")
    if not isinstance(bootstrap, Integral) or not 0 <= int(bootstrap) <= MAX_BOOTSTRAP:
        raise XaiCausalError(
            f"bootstrap must be an integer from 0 to {MAX_BOOTSTRAP:,}, got {bootstrap!r}."
        )
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    if random_state is not None and not is_seed:
        raise XaiCausalError(
            f"random_state must be a non-negative integer or None, got {random_state!r}."
        )
    check_choices("algorithm", [algorithm], ALGORITHMS)


def _check_required_columns(notes: Sequence[Note], knowledge: Knowledge) -> None:
    for note in notes:
        is_excluded = note.kind in ("id", "text", "constant")
        if is_excluded and note.columns[0] in knowledge.required_columns:
            raise XaiCausalError(
                f"require names {note.columns[0]!r}, which is left out of the graph because its "
                f"kind is {note.kind}. Set another kind in `kinds`, or remove the edge."
            )
