"""`xai-causal graph`: print or draw the causal graph, or its sensitivity to alpha."""

import io
from argparse import Namespace
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.spreadsheet import escape_formulas
from xai_causal._utils.types import JsonObject
from xai_causal.cli import inputs
from xai_causal.cli.output import check_output_path
from xai_causal.cli.settings import load_config
from xai_causal.discovery.discover import discover
from xai_causal.discovery.sensitivity import DEFAULT_ALPHAS, Sensitivity, sensitivity
from xai_causal.errors import XaiCausalError
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.drawing import render_image
from xai_causal.persistence import explainer_file

type Renderer = Callable[[str], str | bytes]  # maps an output format to the file's content

_GRAPH_FORMATS = ("json", "graphml", "dot", "svg", "png", "txt")
_SENSITIVITY_FORMATS = ("csv", "svg", "png", "txt")


def run_command(args: Namespace) -> None:
    supported_formats = _SENSITIVITY_FORMATS if args.sensitivity else _GRAPH_FORMATS
    formats_by_path = {
        path: _infer_output_format(args, path, supported_formats) for path in args.output or ()
    }
    render = _build_sensitivity_renderer(args) if args.sensitivity else _build_graph_renderer(args)
    # All outputs are rendered before any is written, so that a rendering error writes no file.
    contents = {path: render(output_format) for path, output_format in formats_by_path.items()}
    for path, content in contents.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
    print(render("txt"), end="")


def _infer_output_format(args: Namespace, path: str, supported_formats: Collection[str]) -> str:
    check_output_path(args, path)
    output_format = Path(path).suffix.lower().removeprefix(".")
    if output_format not in supported_formats:
        suffixes = ", ".join(f".{name}" for name in supported_formats)
        raise XaiCausalError(f"--output must end in one of {suffixes}, got {path}.")
    return output_format


def _build_graph_renderer(args: Namespace) -> Renderer:
    graph = _load_graph(args)
    column_labels = load_config(args).labels.columns
    labels = {column: label.label for column, label in column_labels.items() if label.label}
    view_options = {"by": args.by, "encoding": args.encoding}
    exporters: dict[str, Callable[[], str | bytes]] = {
        "json": graph.to_json,
        "graphml": lambda: graph.to_graphml(**view_options),
        "dot": lambda: graph.to_dot(labels, **view_options),
        "svg": lambda: graph.to_svg(labels, **view_options),
        "png": lambda: render_image(graph.to_dot(labels, **view_options), "png"),
        "txt": lambda: graph.to_text(**view_options),
    }
    return lambda output_format: exporters[output_format]()


def _load_graph(args: Namespace) -> CausalGraph:
    """Return the graph of a graph file or of an explainer, or else discover one from the data."""
    graph_path = load_config(args).graph
    if args.data is None and graph_path:
        return CausalGraph.load(graph_path)
    if explainer_path := inputs.get_saved_explainer_path(args):
        return explainer_file.read_graph(explainer_path)
    if args.model:
        return inputs.load_explainer(args).components.causal_model.public_graph
    table, target, options = _load_discovery_inputs(args)
    if graph_path:
        return CausalGraph.load(graph_path).weighted(table)
    return discover(table, target, **options)


def _load_discovery_inputs(args: Namespace) -> tuple[pd.DataFrame, str, JsonObject]:
    """Return the table, the target and the keyword arguments of `discover`."""
    if explainer_path := inputs.get_saved_explainer_path(args):
        raise XaiCausalError(
            f"Causal discovery needs a data file, got the saved explainer {explainer_path}."
        )
    config = load_config(args)
    table = inputs.read_training_table(args.data, config, model=None)
    if config.target is None:
        raise XaiCausalError("Causal discovery needs the outcome column. Pass --target.")
    options = config.discovery.to_kwargs() | {
        "kinds": config.get_kind_overrides(config.target),
        "groups": config.groups,
        "knowledge": config.get_explainer_kwargs()["knowledge"],
        "random_state": config.random_state,
        "progress": True,
    }
    return table, config.target, options


def _build_sensitivity_renderer(args: Namespace) -> Renderer:
    if args.by == "value" or args.encoding:
        raise XaiCausalError("--sensitivity compares whole columns: drop --by and --encoding.")
    table, target, options = _load_discovery_inputs(args)
    configured_alpha = options.pop("alpha", DEFAULT_ALPHAS[0])
    options["bootstrap"] = 0
    result = sensitivity(table, target, alphas=(*DEFAULT_ALPHAS, configured_alpha), **options)
    return partial(_render_sensitivity, result)


def _render_sensitivity(result: Sensitivity, output_format: str) -> str | bytes:
    if output_format == "txt":
        return result.to_text()
    if output_format == "csv":
        return escape_formulas(pa.table(result.table)).to_pandas().to_csv(index=False)
    buffer = io.BytesIO()
    result.plot().savefig(buffer, format=output_format, dpi=144)
    return buffer.getvalue()
