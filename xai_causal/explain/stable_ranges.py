"""`Explainer.find_stable_ranges`, and the conversions of its table."""

import pandas as pd

from xai_causal._utils.types import JsonObject
from xai_causal.counterfactual.rows import encode_rows
from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.explain.components import Components


def find_stable_ranges(components: Components, row: pd.DataFrame) -> pd.DataFrame:
    """Return the stable range of each feature that the model reads, for one conformed `row`."""
    predictor = components.predictor
    rows = encode_rows(components.counterfactual_model, row)
    features = components.attributor.problem.features
    with predictor.diagnose_missing_values(row):
        _, class_indices = predictor.predict_rows(row)
        finder = components.stable_range_finder
        (ranges,) = finder.find_ranges(rows, class_indices.tolist(), [features])
    frame = pd.DataFrame(ranges, columns=StableRange._fields, dtype=object)
    return frame.astype({"trials": int}).set_index("fact")


def convert_ranges_to_records(ranges: pd.DataFrame) -> list[JsonObject]:
    """Return the table of `find_stable_ranges` as JSON-compatible records."""
    records = (StableRange._make(fields)._asdict() for fields in ranges.itertuples())
    return [record | {"levels": record["levels"] and list(record["levels"])} for record in records]
