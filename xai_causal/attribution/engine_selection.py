"""Engine selection. To add an engine, write its builder and list it in `ENGINE_BUILDERS`."""

import warnings
from collections.abc import Callable

import numpy as np

from xai_causal._utils.types import JsonObject
from xai_causal.attribution.additive import build_additive_engine
from xai_causal.attribution.encoded_permutation import build_encoded_permutation_engine
from xai_causal.attribution.engine import ShapleyEngine, ShapleyProblem, logger
from xai_causal.attribution.permutation import PermutationEngine

# In order of preference. A builder returns None if it does not support the model.
ENGINE_BUILDERS: list[Callable[[PermutationEngine, np.random.Generator], ShapleyEngine | None]] = [
    build_additive_engine,
    build_encoded_permutation_engine,
]


def select_engine(problem: ShapleyProblem, rng: np.random.Generator) -> ShapleyEngine:
    """Return the fastest engine that reproduces the model's outputs."""
    return _select_fastest_engine(PermutationEngine.from_problem(problem, rng))


def restore_engine(problem: ShapleyProblem, name: str, state: JsonObject) -> ShapleyEngine:
    """Rebuild an engine from its `name` and the result of its `get_state`."""
    permutation_engine = PermutationEngine.from_state(problem, state)
    if name == permutation_engine.name:
        return permutation_engine
    return _select_fastest_engine(permutation_engine)


def _select_fastest_engine(permutation_engine: PermutationEngine) -> ShapleyEngine:
    for build_engine in ENGINE_BUILDERS:
        # The seed comes from the saved plan, so a restored engine draws the same samples.
        rng = np.random.default_rng(permutation_engine.plan.background_indices)
        try:
            with warnings.catch_warnings(action="ignore"):
                if engine := build_engine(permutation_engine, rng):
                    return engine
        except Exception as error:  # builders read library internals, which may fail in any way
            logger.warning(
                "Using a slower engine, because %s raised %s: %s",
                build_engine.__name__,
                type(error).__name__,
                error,
            )
            logger.debug("Traceback of %s:", build_engine.__name__, exc_info=True)
    return permutation_engine
