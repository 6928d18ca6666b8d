"""The options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, _ArgumentGroup
from collections.abc import Sequence

_DATA_FILE_HELP = "a CSV, TSV, Excel, OpenDocument, Parquet, Feather or JSON Lines file"


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be an integer of at least 1, got {text!r}")
    return int(text)


def add_style_option(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--style",
        choices=["brief", "standard", "full", "letter"],
        default=default,
        help=f"the level of detail and the audience (default: {default})",
    )


def add_output_options(parser: ArgumentParser, formats: Sequence[str]) -> None:
    """Add `--format` and `--output`, for a command that prints one result."""
    parser.add_argument(
        "--format", choices=formats, help="(default: by the suffix of --output, or text)"
    )
    parser.add_argument("--output", "-o", metavar="FILE", help="write to a file")


def add_model_option(parser: ArgumentParser | _ArgumentGroup, default: str | None) -> None:
    """Add `--model`. `default` describes the model that is used without it, if there is one."""
    parser.add_argument(
        "--model",
        metavar="FILE",
        help="a joblib, pickle or ONNX file that you trust, a booster's .txt, .json, .ubj or .cbm "
        "file, or module:name" + (f" (default: {default})" if default else ""),
    )


def add_challenger_options(parser: ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "--challenger", metavar="FILE", required=required, help="a model to compare with --model"
    )
    parser.add_argument(
        "--challenger-explainer", metavar="FILE", help="its saved explainer, instead of fitting"
    )


def add_input_options(
    parser: ArgumentParser,
    *,
    data_may_be_explainer: bool = False,
    explainer_option: bool = True,
    prediction_options: bool = True,
) -> None:
    """Add DATA and the options from which `cli.inputs` loads or fits an explainer.

    Args:
        parser: The command's parser.
        data_may_be_explainer: Whether DATA is optional, and may be a saved explainer.
        explainer_option: Whether to add `--explainer`.
        prediction_options: Whether to add the options that only affect explained predictions.
    """
    parser.set_defaults(data_may_be_explainer=data_may_be_explainer)
    if data_may_be_explainer:
        parser.add_argument(
            "data", metavar="DATA", nargs="?", help=f"{_DATA_FILE_HELP}, or a saved explainer"
        )
    else:
        parser.add_argument("data", metavar="DATA", help=_DATA_FILE_HELP)

    group = parser.add_argument_group("data and model")
    _add_data_options(group)
    if explainer_option:
        group.add_argument(
            "--explainer", metavar="FILE", help="a file from `xai-causal fit`, instead of fitting"
        )
    if prediction_options:
        _add_prediction_options(group)
    _add_discovery_options(parser.add_argument_group("causal graph"))


def _add_data_options(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--target", metavar="COLUMN", help="the outcome (default: the model's predictions)"
    )
    group.add_argument("--id", metavar="COLUMN", help="the column that identifies each row")
    group.add_argument(
        "--title", metavar="COLUMN", help="a column, such as a name, to show beside the id"
    )
    add_model_option(group, default="a random forest")
    group.add_argument("--config", metavar="FILE", help="a TOML file of settings and labels")


def _add_prediction_options(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--task", choices=["classification", "regression"], help="if the model does not declare it"
    )
    group.add_argument(
        "--scale",
        choices=["probability", "log-odds", "value", "log"],
        help="the scale on which attributions are additive (default: the model's)",
    )
    group.add_argument("--threshold", type=float, help="the decision threshold of the score")
    group.add_argument(
        "--positive", metavar="CLASS", help="the positive class, of two (default: the last)"
    )
    group.add_argument(
        "--classes",
        metavar="A,B",
        type=_parse_class_labels,
        help="the class labels, in the order of the model's outputs",
    )
    group.add_argument(
        "--protected",
        metavar="COLUMN",
        action="append",
        help="a protected attribute, whose influence is reported; may be repeated",
    )
    group.add_argument(
        "--arrows",
        choices=["confirmed", "learnt"],
        help="the directed edges that are treated as causal (default: confirmed)",
    )
    group.add_argument(
        "--templates", metavar="DIRECTORY", help="templates that override the built-in ones"
    )


def _add_discovery_options(group: _ArgumentGroup) -> None:
    group.add_argument("--graph", metavar="FILE", help="a graph's JSON file, instead of discovery")
    group.add_argument("--alpha", type=float, help="the significance level (default: 0.01)")
    group.add_argument(
        "--no-refine",
        dest="refine",
        action="store_const",
        const=False,
        help="skip refinement, which gives the paper's graph",
    )
    group.add_argument(
        "--bootstrap", type=int, metavar="N", help="resamples for edge stability; 0 for none"
    )
    group.add_argument("--algorithm", choices=["fci", "pc", "ges", "boss"], help="(default: fci)")
    group.add_argument("--seed", type=int, metavar="N", help="the random seed (default: 0)")


def _parse_class_labels(text: str) -> tuple[str, ...]:
    return tuple(label.strip() for label in text.split(","))
