"""Two models that are linear in the log-odds or in the value, so their effects are known."""

from functools import cache

from tests.inspection.review_cases import TRUE_SLOPES, create_model, fit_explainer, simulate_rows

CHAMPION_SLOPES = {"cause": 1.0, "flipped": -0.8, "noise": 0.8}
CHALLENGER_SLOPES = TRUE_SLOPES
X_FIT, _ = simulate_rows(0, 400)


@cache
def fit_linear_explainer(role, *, is_regression=False, threshold=None, start=0):
    """Fit on the columns that the model reads, and on the rows of `X_FIT` from `start`."""
    slopes = CHAMPION_SLOPES if role == "champion" else CHALLENGER_SLOPES
    X, y = simulate_rows(0, 400, is_regression=is_regression)
    return fit_explainer(
        create_model(slopes, is_regression=is_regression),
        X[list(slopes)][start:],
        y[start:],
        scale="value" if is_regression else "log-odds",
        threshold=threshold,
    )
