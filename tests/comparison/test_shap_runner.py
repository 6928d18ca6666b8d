import numpy as np
import pandas as pd
import pytest
import shap

from xai_causal.comparison.encoding import encode_table
from xai_causal.comparison.shap_runner import build_shap_runner


def make_mixed_table(row_count=60):
    rng = np.random.default_rng(1)
    is_missing = rng.random(row_count) < 0.2
    colors = rng.choice(["red", "green", "蓝"], row_count)
    return pd.DataFrame(
        {
            "str": pd.Series(colors).mask(is_missing),
            "object": pd.Series(np.where(is_missing, None, colors), dtype=object),
            "category": pd.Categorical(colors, categories=["蓝", "red", "green", "unused"]),
            "date": pd.to_datetime(rng.integers(1000, size=row_count), unit="D", utc=True),
            "float": pd.Series(rng.normal(size=row_count)).mask(is_missing),
            "float32": rng.normal(size=row_count).astype("float32"),
            "int": rng.integers(5, size=row_count).astype("int8"),
            "nullable": pd.Series(rng.integers(5, size=row_count), dtype="Int64").mask(is_missing),
            "huge": 2**60 + rng.integers(5, size=row_count),
            "bool": is_missing,
        }
    )


@pytest.mark.parametrize("columns", [slice(None), ["float32"], ["int", "bool"], ["object"]])
def test_encoding_round_trip_preserves_values_and_dtypes(columns):
    table = make_mixed_table().loc[:, columns]
    encoded = encode_table(table)
    assert np.isfinite(encoded.matrix).all()
    reversed_table = table.iloc[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        encoded.decode_matrix(encoded.matrix[::-1]), reversed_table, check_exact=True
    )


def test_a_numeric_table_is_decoded_without_a_copy():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)))
    encoded = encode_table(table)
    assert (encoded.matrix == table.to_numpy()).all()
    assert np.shares_memory(encoded.decode_matrix(encoded.matrix).to_numpy(), encoded.matrix)


def test_values_of_a_mixed_table_match_the_closed_form(fit_without_discovery):
    X = make_mixed_table().drop(columns="huge")
    model_calls = []

    def compute_terms(rows):
        return pd.DataFrame(
            {
                "str": 3.0 * rows["str"].isna() + (rows["str"] == "red"),
                "category": 1.0 * rows["category"].cat.codes,
                "date": rows["date"].dt.day_of_year / 100,
                "float": rows["float"].fillna(4),
            }
        )

    def predict_scores(rows):
        model_calls.append((len(rows), rows.dtypes))
        return compute_terms(rows).sum(axis=1)

    explainer = fit_without_discovery(predict_scores, X)
    model_calls.clear()
    result = build_shap_runner(explainer).explain_rows(X.iloc[:2])

    expected = (compute_terms(X) - compute_terms(X).mean()).reindex(
        columns=result.features, fill_value=0
    )
    np.testing.assert_allclose(result.values[..., 0], expected.iloc[:2], atol=1e-9)
    assert all(dtypes.equals(X.dtypes) for _, dtypes in model_calls)
    del model_calls[
        0
    ]  # this call checks for a refitted predict_scores, and does not count towards shap's cost
    assert result.cost[:2] == (sum(row_count for row_count, _ in model_calls), len(model_calls))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-10), (1.7e9, 100)])
def test_nearly_equal_values_keep_their_attributions(fit_without_discovery, offset, scale):
    standardized = np.random.default_rng(0).normal(size=(40, 2))
    X = pd.DataFrame({"close": offset + scale * standardized[:, 0], "regular": standardized[:, 1]})
    explainer = fit_without_discovery(
        lambda rows: (rows["close"] - offset) / scale + rows["regular"], X
    )
    result = build_shap_runner(explainer).explain_rows(X.iloc[:3])
    np.testing.assert_allclose(
        result.values[..., 0], (standardized - standardized.mean(axis=0))[:3], atol=1e-6
    )


def test_seed_zero_reproduces_the_shap_defaults(chain_case):
    explainer, X = chain_case
    X = X[["effect", "a", "b"]]

    def predict_scores(matrix):
        return explainer.model.predict(pd.DataFrame(matrix, columns=X.columns)).to_numpy()

    inputs = np.ascontiguousarray(X)
    expected = shap.Explainer(predict_scores, inputs)(inputs[:3])
    default_run = build_shap_runner(explainer, seed=0).explain_rows(chain_case[1][:3])
    reseeded_run = build_shap_runner(explainer, seed=1).explain_rows(chain_case[1][:3])
    np.testing.assert_allclose(default_run.values[..., 0], expected.values)
    assert default_run.algorithm == "exact"
    assert default_run.baseline[0] == pytest.approx(expected.base_values[0])
    assert reseeded_run.baseline[0] != pytest.approx(default_run.baseline[0])


def test_a_wide_table_raises_max_evals_and_preserves_the_global_rng(fit_without_discovery):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 250))
    weights = rng.normal(size=250)
    explainer = fit_without_discovery(lambda rows: rows @ weights, X, pairs=20)
    np.random.seed(5)  # noqa: NPY002
    result = build_shap_runner(explainer).explain_rows(explainer.components.sample.data.iloc[:1])
    np.testing.assert_allclose(result.values[0, :, 0], weights * (X[0] - X.mean(axis=0)), atol=1e-3)
    assert result.algorithm == "permutation"
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002
