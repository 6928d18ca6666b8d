import numpy as np
import pandas as pd
import pytest

from xai_causal.data.schema import coerce_numeric_outcome, infer_outcome_column, infer_schema

rng = np.random.default_rng(0)
DAYS = pd.Series(pd.date_range("2020-01-01", periods=100))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("weight", rng.normal(size=100), "number"),
        ("price", rng.permutation(10_000)[:100], "number"),
        ("paid", rng.permutation(10_000)[:100], "number"),
        ("customer_id", rng.permutation(10_000)[:100], "id"),
        ("store_id", rng.integers(8, size=100), "number"),
        ("n", rng.permutation(100), "id"),
        ("code", [f"A{i}" for i in range(100)], "id"),
        ("remark", [f"said {i} times" for i in range(100)], "text"),
        ("town", ["Ely", "None", None, "007"] * 25, "category"),
        ("grade", pd.Categorical([1, 2, 3, 4] * 25), "category"),
        ("flag", [0, 1] * 50, "boolean"),
        ("flag", [True, None, False, True] * 25, "boolean"),
        ("day", DAYS, "date"),
        ("day", DAYS.dt.date, "date"),
        ("day", DAYS.astype(str), "date"),
        ("day", DAYS.dt.strftime("%d/%m/%Y"), "date"),
        ("owner", [f"u{i % 33}" for i in range(100)], "id"),
        ("contact", [f"u{i % 8}@example.test" for i in range(100)], "id"),
        ("badge", np.sort(rng.permutation(140)[:100]), "id"),
        ("PolicyNumber", rng.permutation(10**6)[:100], "id"),
        ("paid", [" ", *map(str, rng.normal(size=99).round(5))], "number"),
        ("air_quality_index", rng.integers(300, size=600), "number"),
        ("PriceIndex", rng.permutation(10_000)[:100], "number"),
        ("Unnamed: 0", [*range(25)] * 4, "id"),
        ("income", ["refused"] * 10 + [str(n * n) for n in range(90)], "number"),
        ("income", ["refused"] * 10 + [n * n for n in range(90)], "number"),
        ("income", [str(n * n) for n in range(100)], "number"),
        ("phone", ["unknown"] * 10 + [str(5550000000 + n * n) for n in range(90)], "id"),
        ("postcode", ["unknown"] * 10 + [f"{n * n:05}" for n in range(90)], "id"),
        ("same", [7] * 100, "constant"),
        ("empty", [None] * 100, "constant"),
        ("ticked", ["x", None] * 50, "category"),
    ],
)
def test_kinds_are_inferred(name, values, kind):
    assert infer_schema(pd.DataFrame({name: values}))[name].kind == kind


def test_mostly_numeric_target_is_numeric():
    target = coerce_numeric_outcome(pd.Series(["refused", *map(str, range(40))]))
    np.testing.assert_array_equal(target, [np.nan, *range(40)])


def test_kinds_can_be_overridden():
    schema = infer_schema(pd.DataFrame({"year": range(1900, 2000)}), {"year": "number"})
    assert (schema["year"].kind, schema["year"].low, schema["year"].high) == ("number", 1900, 1999)


def test_titanic_id_and_text_columns_are_unusable(titanic):
    unusable_columns = {
        name for name, column in infer_schema(titanic).items() if not column.is_usable
    }
    assert unusable_columns == {"PassengerId", "Name", "Ticket", "Cabin"}


@pytest.mark.parametrize(
    ("values", "kind"),
    [([1, 2] * 20, "category"), ([0.5, 1.5, 2.5] * 9, "number"), (range(40), "number")],
)
def test_outcome_kind_is_inferred(values, kind):
    assert infer_outcome_column(pd.Series(values)).kind == kind
