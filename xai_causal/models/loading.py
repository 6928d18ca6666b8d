"""Load the native model files of XGBoost, LightGBM and CatBoost."""

from importlib import import_module
from pathlib import Path
from typing import Any

from xai_causal.errors import XaiCausalError

BOOSTER_SUFFIXES = {".txt": "lightgbm", ".json": "xgboost", ".ubj": "xgboost", ".cbm": "catboost"}


def load_booster(path: str | Path) -> Any:
    """Return the model in a `save_model` file whose suffix is in `BOOSTER_SUFFIXES`."""
    suffix = Path(path).suffix.lower()
    library_name = BOOSTER_SUFFIXES[suffix]
    try:
        library = import_module(library_name)
    except ImportError:
        raise XaiCausalError(
            f"A {suffix} model requires {library_name}: pip install {library_name}"
        ) from None
    try:
        match library_name:
            case "lightgbm":
                return library.Booster(model_file=str(path))
            case "xgboost":
                return _load_xgboost(library, path)
            case _:
                return library.CatBoost().load_model(str(path))
    except Exception as error:  # each library has its own exception types
        cause = str(error).partition("\n")[0]  # XGBoost appends a native stack trace
        raise XaiCausalError(
            f"Cannot load {str(path)!r} as a model saved by {library_name}: {cause}"
        ) from error


def _load_xgboost(xgboost: Any, path: str | Path) -> Any:
    booster = xgboost.Booster(model_file=path)
    best_iteration = booster.attr("best_iteration")
    # After early stopping, the scikit-learn estimators predict with the best iteration only.
    if best_iteration is not None and booster.attr("scikit_learn") is not None:
        return booster[: int(best_iteration) + 1]
    return booster
