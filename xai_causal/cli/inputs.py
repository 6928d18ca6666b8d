"""Load the model, the table and the explainer that the command-line arguments name."""

import logging
import sys
from argparse import Namespace
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd

from xai_causal.cli.rows import read_rows, set_id_index
from xai_causal.cli.settings import FIT_TIME_OPTIONS, load_config
from xai_causal.config import Config
from xai_causal.data.conversion import assign_columns
from xai_causal.data.schema import coerce_numeric_outcome
from xai_causal.errors import XaiCausalError, check_choices, format_names
from xai_causal.explain.explainer import Explainer
from xai_causal.files.input_dtypes import parse_numeric_strings, select_input_dtypes
from xai_causal.files.read import read_table
from xai_causal.files.trained import as_trained, trained_levels
from xai_causal.models.inputs import call_model, infer_input_spec
from xai_causal.models.libraries import get_adapter
from xai_causal.models.loading import BOOSTER_SUFFIXES, load_booster
from xai_causal.models.training_schema import get_input_names
from xai_causal.persistence import explainer_file

logger = logging.getLogger("xai_causal.cli")


def load_model(reference: str | None) -> object:
    """Load a model from a local file or from `module:name`, or return None for None.

    Loading runs arbitrary code, so `reference` must come from the command line, never from a file.
    """
    if reference is None:
        return None
    module_name, _, attribute = reference.partition(":")
    is_importable = all(part.isidentifier() for part in [attribute, *module_name.split(".")])
    path = Path(reference)
    is_file = path.is_file()
    if not is_importable and not is_file:
        raise XaiCausalError(f"The model {reference!r} is neither a local file nor module:name.")
    sys.path.append(str(Path.cwd()))  # a model's custom classes are usually in this directory
    if is_file and path.suffix.lower() in BOOSTER_SUFFIXES:
        return load_booster(reference)
    try:
        if reference.lower().endswith(".onnx"):
            from xai_causal.models.libraries.onnx import open_session

            return open_session(reference)
        if is_file:
            import joblib

            return joblib.load(reference)
        return getattr(import_module(module_name), attribute)
    except Exception as error:
        formats = " as a joblib, pickle or ONNX file" if is_file else ""
        cause = f"{type(error).__name__}: {error}"
        raise XaiCausalError(f"Cannot load the model {reference!r}{formats}. {cause}") from error


def get_saved_explainer_path(args: Namespace) -> str | None:
    """Return the path of the saved explainer that `--explainer` or DATA names, or None."""
    path = getattr(args, "explainer", None)
    if path is None:
        if args.data is None:
            raise XaiCausalError("DATA must be a data file or a saved explainer, got neither.")
        if not explainer_file.is_saved_explainer(args.data):
            return None
        if not args.data_may_be_explainer:
            raise XaiCausalError(
                f"{args.data} is an explainer. Pass it as --explainer, and a data file as DATA."
            )
        path = args.data
    for option in FIT_TIME_OPTIONS:
        if path and getattr(args, option, None) is not None:
            raise XaiCausalError(
                f"A saved explainer keeps its own {option}. To change it, fit again."
            )
    return path


def get_challenger_args(args: Namespace) -> Namespace:
    """Return `args` with the challenger as the model, and its explainer as the saved one."""
    if args.challenger is None:
        raise XaiCausalError("--challenger-explainer needs its model as --challenger, got none.")
    if args.challenger_explainer is None and get_saved_explainer_path(args):
        raise XaiCausalError(
            "With a saved explainer, --challenger needs --challenger-explainer, got none."
        )
    overrides = {"model": args.challenger, "explainer": args.challenger_explainer}
    return Namespace(**vars(args) | overrides)


def get_built_in_model_path(explainer_path: str) -> Path:
    return Path(f"{explainer_path.removesuffix('.xai')}.model.joblib")


def load_explainer(args: Namespace) -> Explainer:
    """Load the saved explainer, or else fit one on DATA."""
    path = get_saved_explainer_path(args)
    if not path:
        explainer, _ = load_explainer_and_rows(args)
        return explainer
    if args.model is None:
        explainer_file.read_document(path)  # an invalid file is the more useful error
        model_path = get_built_in_model_path(path)
        suggestion = model_path if model_path.exists() else "FILE"
        raise XaiCausalError(f"A saved explainer holds no model. Add --model {suggestion}.")
    return Explainer.load(path, load_model(args.model), templates=load_config(args).templates)


def load_explainer_and_rows(args: Namespace) -> tuple[Explainer, pd.DataFrame]:
    """Return the explainer and the rows of DATA, indexed by id or else by row number from 1."""
    if get_saved_explainer_path(args):
        explainer = load_explainer(args)
        table = read_rows(args, explainer, args.data)
    else:
        explainer, table = _fit_explainer(args)
    return explainer, set_id_index(args, explainer, table)


def read_training_table(path: str, config: Config, model: object) -> pd.DataFrame:
    """Read the table to fit on, with the names and levels that `model` was trained on, if any."""
    expected_columns = [name for name in (config.target, config.id, config.title) if name]
    expected_columns += [*config.get_referenced_columns(), *config.labels.columns]
    expected_columns += get_input_names(model)
    expected_columns += [name for members in config.groups.values() for name in members]
    kinds = config.get_kind_overrides(None)
    table = read_table(
        path,
        expect=expected_columns,
        kinds=kinds,
        levels=trained_levels(model),
        options=config.file,
        keep_dates=model is not None,
    )
    if config.target:
        check_choices("target", [config.target], list(table.columns))
    if config.target and config.target not in kinds:
        outcomes = coerce_numeric_outcome(table[config.target])
        _log_masked_values(table[config.target], outcomes)
        table = assign_columns(table, {config.target: outcomes})
    if model is not None:
        return as_trained(table, model)
    parsed = {name: parse_numeric_strings(table[name]) for name in table if name not in kinds}
    numeric_columns = {name: values for name, values in parsed.items() if values is not None}
    return assign_columns(table, numeric_columns)


def _fit_explainer(args: Namespace) -> tuple[Explainer, pd.DataFrame]:
    model = load_model(args.model)
    config = load_config(args)
    table = read_training_table(args.data, config, model)
    if config.target is None and model is None:
        raise XaiCausalError("Fitting needs --target or --model, got neither.")
    X = table.drop(columns=config.target) if config.target else table
    if model is not None:
        X = _convert_to_model_dtypes(X, model, config)
        table = assign_columns(table, X)
    explainer = Explainer.from_config(config, model)
    explainer.fit(X, table.get(config.target), progress=True)
    _log_inferred_kinds(explainer, config)
    return explainer, table


def _convert_to_model_dtypes(X: pd.DataFrame, model: object, config: Config) -> pd.DataFrame:
    """Return `X` with the dtypes that `model` accepts, which a text file does not record."""
    adapter = get_adapter(model)
    input_spec = infer_input_spec(
        adapter, X, list(X), identifier_columns=config.get_identifier_columns()
    )
    predict = partial(call_model, adapter, "predict_proba", input_spec, output=config.output)
    converted = select_input_dtypes(X, predict)
    for name in converted:
        _log_masked_values(X[name], converted[name])
    return converted


def _log_masked_values(original: pd.Series, converted: pd.Series) -> None:
    """Warn of the values that a conversion turned into missing values."""
    masked_values = original[converted.isna()].dropna().unique()
    if len(masked_values):
        logger.warning("In %r, read %s as missing.", original.name, format_names(masked_values))


def _log_inferred_kinds(explainer: Explainer, config: Config) -> None:
    """Warn of the columns and values that the fit excluded without being configured to."""
    configured_columns = {*config.get_kind_overrides(None), config.id, config.title}
    excluded_columns = [
        f"{name!r} ({kind})"
        for name, kind in explainer.left_out_.items()
        if name not in configured_columns
    ]
    if excluded_columns:
        has_built_in_model = explainer.components.fit_result.validation is not None
        logger.warning(
            "Left out of %s: %s. To include a column, set its kind in the config.",
            "the graph and the model" if has_built_in_model else "the graph",
            ", ".join(excluded_columns),
        )
    for name, column in explainer.schema_.items():
        if column.missing_markers:
            logger.warning("In %r, read %s as missing.", name, format_names(column.missing_markers))
