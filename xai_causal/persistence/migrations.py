"""Migrations of a saved explainer's JSON document to the current format version."""

from xai_causal._utils.types import JsonObject
from xai_causal.constraints.categorical import find_equivalence_constraints
from xai_causal.constraints.inference import encode_columns
from xai_causal.persistence import records
from xai_causal.persistence.frames import deserialize_frame

FORMAT_VERSION = 3

_VERSION_2_COLUMN_DEFAULTS: JsonObject = {"counts": [], "date_format": None}
_VERSION_3_COLUMN_DEFAULTS: JsonObject = {"missing_markers": []}


def migrate_document(document: JsonObject) -> JsonObject:
    """Return `document` with every key of `FORMAT_VERSION`."""
    if document["version"] == 1:
        document = _migrate_version_1(document)
    if document["version"] == 2:
        document = _migrate_version_2(document)
    return document


def _migrate_version_1(document: JsonObject) -> JsonObject:
    """Add the groups, weights, outcomes, level counts and rules that version 1 lacks.

    Version 1 propagated changes along every trusted edge and between equivalent columns.
    `arrows="learnt"` and the equivalence constraints reproduce that behaviour.
    """
    document = _add_column_defaults(document | {"grouped": []}, _VERSION_2_COLUMN_DEFAULTS)
    data = deserialize_frame(document["data"])
    schema = {}
    column_records = []
    for record in document["schema"]:
        column = records.deserialize_column(_VERSION_3_COLUMN_DEFAULTS | record)
        column = column.count_levels(data[column.name])
        schema[column.name] = column
        column_records.append(record | {"counts": list(column.counts)})
    rules = find_equivalence_constraints(encode_columns(data, schema), schema)

    id_column = document["settings"]["id"]
    validation = document["validation"]
    output_defaults = {"link": None, "mirrored": False, "output": None, "scale": None}
    reference_row_count = len(document["outputs"])
    pair_count = len(document["walks"]["starts"])
    engine_state = document["walks"] | {"weights": [1.0] * pair_count}
    return document | {
        "version": 2,
        "settings": document["settings"] | {"arrows": "learnt"},
        "knowledge": None,
        "discovery": None,
        "inputs": document["inputs"] | {"form": "pandas"},
        "returns": document["returns"] | output_defaults,
        "decision": document["decision"] | {"scale": None, "margins": False},
        "validation": validation and {"folds": None} | validation,
        "schema": column_records,
        "groups": {},
        "rules": [records.serialize_constraint(rule) for rule in rules],
        "naming": {"column": id_column, "found": False, "index": None, "title": None},
        "compared": document["group"] is not None,
        "engine": {"name": "walks", "state": engine_state},
        "weights": [1 / reference_row_count] * reference_row_count,
        "outcomes": None,
    }


def _migrate_version_2(document: JsonObject) -> JsonObject:
    """Add `sample_weights`, and the defaults of the new settings and column properties."""
    return _add_column_defaults(document, _VERSION_3_COLUMN_DEFAULTS) | {
        "version": 3,
        "sample_weights": _recover_sample_weights(document),
        "settings": {"classes": None} | document["settings"],
        "returns": {"label_encoded": False} | document["returns"],
    }


def _recover_sample_weights(document: JsonObject) -> list[float | None] | None:
    """Return the weights of the stored rows. Version 2 has only those of the reference rows."""
    weights = document["weights"]
    is_uniform = len(set(weights)) == 1
    if document["group"] is None:
        return None if is_uniform else weights
    # Without a comparison group, only `sample_weight` makes the reference rows differ.
    if is_uniform and document["compared"]:
        return None
    return [None] * len(deserialize_frame(document["data"]))


def _add_column_defaults(document: JsonObject, defaults: JsonObject) -> JsonObject:
    return document | {
        "schema": [defaults | column for column in document["schema"]],
        "grouped": [defaults | column for column in document["grouped"]],
        "axes": [axis | {"column": defaults | axis["column"]} for axis in document["axes"]],
    }
