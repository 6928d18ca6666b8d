"""Saving and loading of a fitted explainer as gzipped JSON, as in docs/saved-format.md.

The file holds no code and no model. Loading checks the model against the stored outputs.
"""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.deferred import Deferred
from xai_causal._utils.types import JsonObject
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.engine_selection import restore_engine
from xai_causal.config import DiscoveryOptions
from xai_causal.data.feature_groups import FeatureGroups
from xai_causal.data.feature_space import FeatureSpace, build_casters
from xai_causal.data.schema import Column, ColumnKind
from xai_causal.effects.sample import TrainingSample
from xai_causal.errors import ModelError, XaiCausalError
from xai_causal.fitting.result import FitResult
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.knowledge import Knowledge
from xai_causal.graph.staged_graph import StagedGraph
from xai_causal.models.decision import DecisionRule
from xai_causal.models.predictor import Predictor
from xai_causal.models.scale import PRECISE_LOG_ODDS, from_scale
from xai_causal.models.wrapper import ModelWrapper
from xai_causal.persistence import records
from xai_causal.persistence.frames import deserialize_frame, serialize_frame
from xai_causal.persistence.migrations import FORMAT_VERSION, migrate_document
from xai_causal.persistence.records import read_field
from xai_causal.settings import Settings

FORMAT_NAME = "xai-causal explainer"
MAX_VERIFICATION_ROWS = 1000
_FILE_PREFIX = json.dumps({"format": FORMAT_NAME}).removesuffix("}").encode()


def save_explainer(fit_result: FitResult, path: str | Path) -> None:
    fit_result.predictor.model.check_unchanged()
    content = json.dumps(_serialize_fit_result(fit_result)).encode()
    with write_atomically(path, private=True) as temporary_path:
        temporary_path.write_bytes(gzip.compress(content, compresslevel=5, mtime=0))


def load_explainer(path: str | Path, user_model: object) -> FitResult:
    """Return the saved fit, after checking that `user_model` reproduces its stored outputs."""
    document = read_document(path)
    with _translate_corruption_errors(path):
        decision = records.deserialize_decision_rule(document["decision"])
        problem = _deserialize_shapley_problem(document, user_model, decision)
        class_indices = read_field(document, "claims", list[int])
    _check_model(problem, decision, class_indices, path)
    if decision.scale == "log-odds" and np.abs(problem.background_outputs).max() > PRECISE_LOG_ODDS:
        # Earlier releases stored clipped log-odds.
        problem = replace(problem, background_outputs=problem.model(problem.background))
    with _translate_corruption_errors(path):
        return _deserialize_fit_result(document, problem, decision)


def is_saved_explainer(path: str | Path) -> bool:
    try:
        with gzip.open(path) as file:
            return file.read(len(_FILE_PREFIX)) == _FILE_PREFIX
    except OSError, EOFError, zlib.error:
        return Path(path).suffix == ".xai"  # loading the file then reports the specific error


def read_document(path: str | Path) -> JsonObject:
    """Return the file's JSON document, migrated to the current format version."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise XaiCausalError(f"Cannot read {path}: {error.strerror}.") from None
    with _translate_corruption_errors(path):
        document = json.loads(gzip.decompress(content))
        if document["format"] != FORMAT_NAME:
            raise ValueError(f"format must be {FORMAT_NAME!r}, got {document['format']!r}.")
        if document["version"] <= FORMAT_VERSION:
            return migrate_document(document)
    raise XaiCausalError(
        f"{path} has the newer format version {document['version']}, and this release reads "
        f"up to {FORMAT_VERSION}. Upgrade xai-causal."
    )


def read_graph(path: str | Path) -> CausalGraph:
    """Return a saved explainer's graph with rare levels redacted. No model is required."""
    document = read_document(path)
    with _translate_corruption_errors(path):
        schema = _deserialize_columns(document["schema"] + document["grouped"])
        return CausalGraph.from_dict(document["graph"]).redact_rare_levels(schema)


def serialize_metadata(fit_result: FitResult) -> JsonObject:
    """Return the keys of the document that hold no rows and need no call of the model."""
    problem = fit_result.attributor.problem
    decision = fit_result.predictor.decision
    space = fit_result.sample.space
    groups = problem.feature_groups.groups
    return {
        # The field names of these three are public settings, and therefore stable.
        "settings": asdict(fit_result.settings),
        "knowledge": fit_result.knowledge and asdict(fit_result.knowledge),
        "discovery": fit_result.discovery and asdict(fit_result.discovery),
        "inputs": records.serialize_input_spec(problem.model.input_spec),
        "returns": records.serialize_output_spec(problem.model.output_spec),
        "decision": records.serialize_decision_rule(decision),
        "validation": records.serialize_validation_score(fit_result.validation),
        "graph": fit_result.graph.to_dict(),
        "columns": space.all_columns,
        "schema": [records.serialize_column(column) for column in space.columns.values()],
        "groups": {name: records.serialize_group(group) for name, group in groups.items()},
        "grouped": [records.serialize_column(space.schema[name]) for name in groups],
        "rules": [records.serialize_constraint(rule) for rule in fit_result.rules],
        "left_out": dict(space.left_out),
        "naming": records.serialize_row_id_resolver(fit_result.naming),
        "compared": fit_result.has_comparison_group,
        "axes": [records.serialize_spline_basis(basis) for basis in problem.spline_bases.values()],
    }


def _serialize_fit_result(fit_result: FitResult) -> JsonObject:
    problem = fit_result.attributor.problem
    engine = fit_result.attributor.engine
    decision = fit_result.predictor.decision
    class_indices = decision.predict_class_indices(
        problem.model,
        problem.background[:MAX_VERIFICATION_ROWS],
        problem.background_outputs[:MAX_VERIFICATION_ROWS],
    )
    has_separate_background = problem.background is not problem.training_sample
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": version("xai-causal"),
        **serialize_metadata(fit_result),
        "engine": {"name": engine.name, "state": engine.get_state()},
        "outputs": problem.background_outputs.tolist(),
        "weights": problem.background_weights.tolist(),
        "outcomes": _serialize_array(fit_result.sample.outcomes),
        "sample_weights": _serialize_array(fit_result.sample.weights),
        "claims": class_indices.tolist(),
        "data": serialize_frame(problem.training_sample),
        "group": serialize_frame(problem.background) if has_separate_background else None,
    }


def _serialize_array(array: np.ndarray | None) -> list[object] | None:
    """Return nested lists with None for NaN."""
    if array is None:
        return None
    values = array.astype(object)
    values[np.isnan(array)] = None
    return values.tolist()


def _deserialize_shapley_problem(
    document: JsonObject, user_model: object, decision: DecisionRule
) -> ShapleyProblem:
    data = deserialize_frame(document["data"])
    background = deserialize_frame(document["group"]) if document["group"] else data
    background_outputs = np.array(document["outputs"], dtype=float)
    model = ModelWrapper(
        source=user_model,
        input_spec=records.deserialize_input_spec(document["inputs"]),
        output_spec=records.deserialize_output_spec(document["returns"]),
        dtypes=dict(data.dtypes),
    )
    group_records = read_field(document, "groups", dict[str, dict])
    groups = {name: records.deserialize_group(record) for name, record in group_records.items()}
    spline_bases = map(records.deserialize_spline_basis, document["axes"])
    return ShapleyProblem(
        model=model.take_snapshot(background, background_outputs),
        feature_groups=FeatureGroups(tuple(data), groups),
        spline_bases={basis.column.name: basis for basis in spline_bases},
        training_sample=data,
        background=background,
        background_weights=np.array(document["weights"], dtype=float),
        background_outputs=background_outputs,
        permutation_pair_count=document["settings"]["pairs"],
        threshold=decision.threshold,
    )


def _deserialize_fit_result(
    document: JsonObject, problem: ShapleyProblem, decision: DecisionRule
) -> FitResult:
    settings = read_field(document, "settings", Settings)
    data = problem.training_sample
    columns = _deserialize_columns(document["schema"])
    schema = columns | _deserialize_columns(document["grouped"])
    space = FeatureSpace(
        all_columns=read_field(document, "columns", tuple[str, ...]),
        columns=columns,
        schema={name: schema[name] for name in problem.feature_groups.columns_by_feature},
        groups=problem.feature_groups,
        left_out=read_field(document, "left_out", dict[str, ColumnKind]),
        casters=build_casters(data, columns),
    )
    outcomes = document["outcomes"] and np.array(document["outcomes"], dtype=float)
    weights = document["sample_weights"] and np.array(document["sample_weights"], dtype=float)
    engine = restore_engine(problem, document["engine"]["name"], document["engine"]["state"])
    return FitResult(
        settings=settings,
        knowledge=document["knowledge"] and Knowledge(**document["knowledge"]),
        discovery=read_field(document, "discovery", DiscoveryOptions | None),
        sample=TrainingSample(space, data, problem.spline_bases, outcomes, weights),
        predictor=Predictor(problem.model, decision, space, data.head(1), settings.output),
        attributor=Attributor(problem, engine),
        deferred_graph=Deferred.from_value(
            StagedGraph.from_final(CausalGraph.from_dict(document["graph"]))
        ),
        rules=tuple(map(records.deserialize_constraint, document["rules"])),
        naming=records.deserialize_row_id_resolver(document["naming"]),
        has_comparison_group=read_field(document, "compared", bool),
        validation=records.deserialize_validation_score(document["validation"]),
    )


def _deserialize_columns(column_records: list[JsonObject]) -> dict[str, Column]:
    return {column.name: column for column in map(records.deserialize_column, column_records)}


def _check_model(
    problem: ShapleyProblem,
    decision: DecisionRule,
    stored_class_indices: list[int],
    path: str | Path,
) -> None:
    """Raise unless the model reproduces the stored outputs and class indices."""
    row_count = len(stored_class_indices)
    rows = problem.background[:row_count]
    stored_outputs = problem.background_outputs[:row_count]
    prefix = f"This is not the model that {path} was fitted with"
    try:
        outputs = problem.model(rows)
        class_indices = decision.predict_class_indices(problem.model, rows, stored_outputs)
    except ModelError as error:
        raise XaiCausalError(f"{prefix}. {error}") from error
    tolerance = 0.0
    if decision.scale == "log-odds":  # earlier releases stored clipped log-odds
        outputs = from_scale(outputs, decision.scale)
        stored_outputs = from_scale(stored_outputs, decision.scale)
        tolerance = 3e-7
    tolerance += 1e-5 * np.ptp(stored_outputs) + 1e-7 * np.abs(stored_outputs).max()
    difference = np.abs(outputs - stored_outputs).max()
    if difference > tolerance:
        raise XaiCausalError(f"{prefix}: its outputs differ by up to {difference:.3g}. Fit again.")
    if class_indices.tolist() != stored_class_indices:
        raise XaiCausalError(f"{prefix}: it decides some rows differently. Fit again.")


@contextmanager
def _translate_corruption_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError) as error:
        raise XaiCausalError(f"{path} is damaged, or is not a saved explainer.") from error
