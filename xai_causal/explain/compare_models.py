"""The public `compare_models`."""

from xai_causal._utils.types import TableLike, VectorLike
from xai_causal.data.validation import coerce_rows
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.inspection.diff.model_comparison import ModelComparison, build_model_comparison


def compare_models(
    champion: Explainer,
    challenger: Explainer,
    X: TableLike,
    y: VectorLike | None = None,
    *,
    progress: bool = False,
) -> ModelComparison:
    """Return the decisions that flip between two models, and how their use of features differs.

    Args:
        champion: The fitted explainer of the current model.
        challenger: That of the model that may replace it, with the same task, classes and scale.
        X: Held-out rows with the columns of both explainers.
        y: Their observed outcomes, which say which model is right.
        progress: Whether to show a progress bar on standard error.
    """
    for parameter, explainer in (("champion", champion), ("challenger", challenger)):
        if not isinstance(explainer, Explainer):
            raise XaiCausalError(
                f"{parameter} must be a fitted Explainer, got {type(explainer).__name__}. "
                "Pass Explainer(model).fit(X_train, y_train)."
            )
    components = champion.components
    pipelines = components.pipeline, challenger.components.pipeline
    input_rows = coerce_rows(X, components.space.all_columns)
    return build_model_comparison(
        pipelines, components.naming, (input_rows, input_rows), y, progress
    )
