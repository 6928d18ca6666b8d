"""The whole-matrix operations of a batch agree with their column-by-column definitions."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from xai_causal.data.batch_bins import build_bin_encoder
from xai_causal.data.bins import Bins, build_quantile_bins
from xai_causal.data.casting import ColumnCaster
from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.feature_groups import find_feature_groups
from xai_causal.data.feature_space import FeatureSpace, build_casters
from xai_causal.data.row_batch import RowBatch
from xai_causal.data.schema import infer_column, infer_schema
from xai_causal.data.validation import cast_arrays, coerce_rows
from xai_causal.effects.splines import KnotEncoder, SplineBasis, compute_coordinate_matrix

ROW_COUNT = 120
UNUSUAL_VALUES = [
    ("amount", 1e6, "outside"),
    ("amount", -0.001, "outside"),
    ("amount", None, "missing"),
    ("optional", None, None),
    ("rank", 2.5, "unseen"),
    ("rank", 40, "outside"),
    ("rank", None, "missing"),
    ("color", "purple", "unseen"),
    ("color", None, "missing"),
    ("size", "XXL", "unseen"),
    ("size", None, "missing"),
    ("flag", None, "missing"),
    ("day", "1990-01-01", "outside"),
    ("day", None, "missing"),
    ("income", "refused", None),
    ("note", "new text", None),
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=ROW_COUNT), "D")
    amounts = rng.exponential(size=ROW_COUNT).round(2)
    regions = pd.Series(rng.choice(["north", "south", "west"], ROW_COUNT))
    columns = {
        "amount": amounts,
        "optional": np.where(amounts > 2, np.nan, amounts[::-1]),
        "rank": rng.integers(1, 4, ROW_COUNT),
        "dose": rng.choice([0.1, 0.2, 0.3], ROW_COUNT).astype("float32"),
        "count": pd.array(rng.integers(20, size=ROW_COUNT), dtype="Int64"),
        "price": [Decimal(str(amount)) for amount in amounts],
        "color": rng.choice(["red", "green", "blue", "gray"], ROW_COUNT),
        "size": pd.Categorical(rng.choice(["S", "M", "L"], ROW_COUNT), ["S", "M", "L", "XL"]),
        "flag": rng.random(ROW_COUNT) < 0.5,
        "day": days,
        "moment": days.tz_localize("UTC"),
        "duration": days - days.min(),
        "income": ["refused" if amount > 2 else f"{amount:.2f}" for amount in amounts],
        "note": [f"note number {index}" for index in range(ROW_COUNT)],
    }
    return pd.DataFrame(columns).join(pd.get_dummies(regions, prefix="region"))


@pytest.fixture(scope="module")
def space(table):
    columns = infer_schema(table)
    groups = find_feature_groups(table, columns, {})
    schema = groups.build_feature_schema(groups.to_feature_frame(table), columns)
    return FeatureSpace(tuple(table), columns, schema, groups, {}, build_casters(table, columns))


@pytest.fixture(scope="module")
def records(table):
    usual = table.to_dict("records")
    return [usual[0] | {name: value} for name, value, _ in UNUSUAL_VALUES] + usual


@pytest.fixture(params=[slice(None), slice(1), slice(8, 9), slice(40, 45)], ids=str)
def batch(request, space, records):
    return build_batch(space, records[request.param])


def build_batch(space, rows):
    return RowBatch(space, cast_arrays(coerce_rows(rows, space.all_columns), space.casters))


def test_frame_has_the_fitted_values_and_dtypes(space, table):
    pd.testing.assert_frame_equal(build_batch(space, table).frame, table)
    pd.testing.assert_frame_equal(build_batch(space, table.to_dict("records")).frame, table)


def test_categories_get_the_fitted_order(space, table):
    reordered = table.assign(size=table["size"].cat.reorder_categories(["XL", "L", "M", "S"]))
    codes = build_batch(space, reordered).frame["size"].cat.codes
    assert codes.tolist() == table["size"].cat.codes.tolist()


def test_matrix_and_json_values_match_each_column(space, batch):
    features = space.groups.to_feature_frame(batch.frame)
    for index, (name, column) in enumerate(space.schema.items()):
        np.testing.assert_array_equal(batch.matrix[:, index], column.encode_values(features[name]))
        assert batch.json_values[index] == list(map(to_json_scalar, features[name].array))


def test_knot_coordinates_match_each_basis(space, table, batch):
    features = space.groups.to_feature_frame(table)
    bases = {name: SplineBasis.from_values(space.schema[name], features[name]) for name in features}
    expected = compute_coordinate_matrix(bases, space.groups.to_feature_frame(batch.frame))
    np.testing.assert_allclose(KnotEncoder.from_bases(bases).encode_rows(batch), expected)


def test_bin_codes_match_each_column(space, table, batch):
    features = space.groups.to_feature_frame(table)
    bins = {
        name: build_quantile_bins(column, features[name], 3)
        for name, column in space.schema.items()
        if column.is_usable
    }
    bins["flag"] = Bins("flag", "number", cuts=(0.5,), missing=True)
    bins["size"] = Bins("size", "category", values=("XXL", "S"))
    codes = build_bin_encoder(space.schema, bins).encode_rows(batch)
    rows = space.groups.to_feature_frame(batch.frame)
    for index, name in enumerate(space.schema):
        expected = bins[name].encode_values(rows[name]) if name in bins else -1
        np.testing.assert_array_equal(codes[:, index], expected, err_msg=name)


def test_only_unusual_values_are_flagged(space, records):
    expected = np.full((len(records), len(space.schema)), None)
    for row_index, (name, _, flag) in enumerate(UNUSUAL_VALUES):
        expected[row_index, list(space.schema).index(name)] = flag
    assert build_batch(space, records).flag_unusual_values().tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize("row_count", [3, 60])
def test_float32_levels_are_found_in_a_batch_of_any_size(dtype, row_count):
    values = pd.Series([0.1, 0.2, 0.3] * 20, dtype=dtype, name="dose")
    codes = infer_column(values).to_level_codes(values[:row_count])
    assert codes.tolist() == [0, 1, 2] * (row_count // 3)


def test_daily_periods_are_dates():
    periods = pd.Series(pd.period_range("1970-01-03", periods=30, freq="D"), name="day")
    column = infer_column(periods)
    assert (column.kind, column.low, column.high) == ("date", 2, 31)
    new_values = ColumnCaster(periods, column)(pd.Series(["1970-01-05"], dtype=object))
    assert new_values.tolist() == [periods[2]]
