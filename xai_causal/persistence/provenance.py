"""The fingerprints that identify an explainer and its model; see docs/records.md.

Each is a truncated SHA-256 digest of content, so it does not depend on files or processes.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.deferred import Deferred
from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.data.conversion import to_float_array
from xai_causal.errors import ModelError
from xai_causal.fitting.result import FitResult
from xai_causal.models.scale import from_scale
from xai_causal.persistence.explainer_file import serialize_metadata
from xai_causal.settings import Settings, get_type_adapter

DIGEST_LENGTH = 16  # hexadecimal digits
PROBE_ROW_COUNT = 256
# Quantization steps, as fractions of the range of the outputs. The outputs for background rows are
# saved, so they are exact after loading. Those for probe rows are recomputed, and need a step that
# is far above float32 rounding.
BACKGROUND_STEP = 1e-5
PROBE_STEP = 1e-2
_GRID_OFFSET = 2**-0.5  # irrational, so that no vote fraction lies on a quantization boundary


class Provenance(NamedTuple):
    """The release, the explainer and the model that produced an explanation."""

    version: str
    explainer_fingerprint: str
    model_fingerprint: str


def defer_provenance(fit_result: FitResult) -> Deferred[Provenance]:
    """Probe the model now. The explainer's fingerprint needs the bootstrap, so it is deferred."""
    model_digest = _compute_digest(_iter_model_outputs(fit_result))

    def compute_provenance() -> Provenance:
        # The prefixes keep a spreadsheet from parsing a digest as a number.
        return Provenance(
            version=version("xai-causal"),
            explainer_fingerprint=f"e-{_compute_digest(_iter_explainer_content(fit_result))}",
            model_fingerprint=f"m-{model_digest}",
        )

    return Deferred(compute_provenance)


def _compute_digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.hexdigest()[:DIGEST_LENGTH]


def _iter_explainer_content(fit_result: FitResult) -> Iterator[bytes]:
    """Yield what a saved explainer holds, apart from the model's outputs and the engine's state.

    That state follows from the other content and the model, and reading it may run a pilot sample.
    """
    metadata = serialize_metadata(fit_result)
    # A new setting or graph format must not change the fingerprint of a saved explainer.
    settings_adapter = get_type_adapter(Settings)
    metadata["settings"] = settings_adapter.dump_python(fit_result.settings, exclude_defaults=True)
    del metadata["graph"]["version"]
    metadata["engine"] = fit_result.attributor.engine.name
    decision = fit_result.predictor.decision
    if decision.task == "regression" and not decision.has_user_threshold:
        del metadata["decision"]["threshold"]  # it is the model's mean output
    normalized = json.loads(json.dumps(metadata), parse_int=float, parse_float=_parse_rounded_float)
    yield json.dumps(normalized, sort_keys=True).encode()

    problem = fit_result.attributor.problem
    yield from _encode_frame(problem.training_sample)
    if fit_result.has_comparison_group:
        yield from _encode_frame(problem.background)
    sample = fit_result.sample
    for array in (problem.background_weights, sample.outcomes, sample.weights):
        yield b"" if array is None else _encode_floats(array)


def _parse_rounded_float(text: str) -> float:
    """Round away the last digits of a fitted statistic, which depend on the summation order."""
    return round(float(f"{float(text):.10g}"), 12) + 0.0  # the addition turns -0.0 into 0.0


def _encode_frame(frame: pd.DataFrame) -> Iterator[bytes]:
    for _, values in frame.items():
        if values.dtype.kind in "biuf":
            yield _encode_floats(to_float_array(values))
        else:
            yield json.dumps(values.astype(str).tolist()).encode()


def _encode_floats(values: np.ndarray) -> bytes:
    """Return little-endian float64 bytes, with one bit pattern for NaN and one for zero."""
    return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()


def _iter_model_outputs(fit_result: FitResult) -> Iterator[bytes]:
    """Yield the quantized outputs for the background rows, and for recombinations of them.

    Models that interpolate their training rows, such as unpruned trees, differ only on the latter.
    """
    problem = fit_result.attributor.problem
    scale = fit_result.predictor.decision.scale
    outputs = from_scale(problem.background_outputs, scale)
    # A power of two is unaffected by rounding in the range. The factor keeps 0.5 and 1 off a step.
    output_range = np.ptp(outputs) or np.abs(outputs).max() or 1.0
    unit = 2.0 ** np.floor(np.log2(output_range * _GRID_OFFSET))
    yield _encode_floats(np.array([unit]))
    yield _quantize_outputs(outputs, unit * BACKGROUND_STEP)
    try:
        probe_outputs = problem.model(_build_probe_rows(problem))
    except ModelError:
        return  # a model that rejects a recombination may still explain other rows
    yield _quantize_outputs(from_scale(probe_outputs, scale), unit * PROBE_STEP)


def _quantize_outputs(outputs: np.ndarray, step: float) -> bytes:
    return _encode_floats(np.floor(outputs / step + _GRID_OFFSET))


def _build_probe_rows(problem: ShapleyProblem) -> pd.DataFrame:
    """Return rows that take each feature from a different background row."""
    random_state = np.random.RandomState(0)  # unlike a Generator's, its stream never changes
    columns = {}
    for names in problem.feature_groups.columns_by_feature.values():
        indices = random_state.randint(len(problem.background), size=PROBE_ROW_COUNT)
        for name in names:
            columns[name] = problem.background[name].iloc[indices].reset_index(drop=True)
    return pd.DataFrame(columns, columns=problem.background.columns)
