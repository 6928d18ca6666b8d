import numpy as np
import pandas as pd
import pytest

from xai_causal.data.bins import (
    MAX_LEVELS,
    build_supervised_bins,
    build_user_bins,
    build_value_bins,
)
from xai_causal.data.schema import infer_column
from xai_causal.errors import XaiCausalError


def build_bins(values, classes):
    column = infer_column(values)
    class_indices = np.asarray(classes, dtype=int)
    return build_supervised_bins(column, column.to_float_array(values), class_indices)


def test_titanic_gets_the_cuts_of_the_paper(titanic):
    assert build_bins(titanic.Age, titanic.Survived).cuts == (6.5,)
    # A midpoint would reveal the rare fare next to it, so the cuts are round but split alike.
    fare_bins = build_bins(titanic.Fare, titanic.Survived)
    assert fare_bins.cuts == (7.13, 10.48, 75)
    expected = np.searchsorted([7.133, 10.481, 74.375], titanic.Fare)
    assert fare_bins.encode_values(titanic.Fare).tolist() == expected.tolist()


def test_a_number_with_no_useful_cut_gets_quantiles():
    values = pd.Series(np.arange(1500) / 7, name="x")
    assert (
        np.bincount(build_bins(values, np.arange(1500) % 2).encode_values(values)).tolist()
        == [500] * 3
    )


def test_dates_are_cut_to_the_second():
    timestamps = pd.Series(pd.date_range("2024-05-01", periods=100, freq="s"), name="time")
    assert (
        build_bins(timestamps, np.arange(100) >= 40).encode_values(timestamps).tolist()
        == [0] * 40 + [1] * 60
    )


def test_missing_is_a_level_only_where_it_was_seen(titanic):
    ages = pd.Series([6.5, 7, None])
    bins = build_user_bins(infer_column(titanic.Age), [6.5])
    assert bins.names == ("Age<=6.5", "Age>6.5", "Age is missing")
    assert bins.encode_values(ages).tolist() == [0, 1, 2]
    bins_without_missing = build_user_bins(infer_column(titanic.Fare), [6.5])
    assert bins_without_missing.encode_values(ages).tolist() == [0, 1, -1]


def test_rare_and_unseen_values_are_pooled():
    values = pd.Series(["a"] * 500 + ["b"] * 500 + ["c", "d"], name="x")
    bins = build_value_bins(infer_column(values))
    assert bins.names == ("x=a", "x=b", "x is rare")
    assert bins.encode_values(pd.Series(["b", "d", "new", None])).tolist() == [1, 2, 2, -1]


def test_levels_are_bounded_and_their_names_distinct():
    values = pd.Series([1, "1", *range(2, 60)] * 100, name="x")
    names = build_value_bins(infer_column(values, "category")).names
    assert len(set(names)) == len(names) == MAX_LEVELS
    mixed = pd.Series([1, "1"] * 20, name="x")
    assert len(set(build_value_bins(infer_column(mixed)).names)) == 2


@pytest.mark.parametrize(("name", "cuts"), [("Sex", [1]), ("Age", []), ("Age", ["old"])])
def test_bad_cuts_name_their_column(titanic, name, cuts):
    with pytest.raises(XaiCausalError, match=name):
        build_user_bins(infer_column(titanic[name]), cuts)
