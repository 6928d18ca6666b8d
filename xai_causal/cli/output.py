"""Validate output paths, and format and write a command's result."""

import json
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.types import JsonObject
from xai_causal.config import Config, read_config
from xai_causal.errors import XaiCausalError

_INPUT_OPTIONS = ("data", "after_data", "model", "config", "explainer", "graph", "templates")
_FORMATS_BY_SUFFIX = {
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".apx": "apx",
}


class Result(Protocol):
    """A command's result, which also has a `to_FORMAT` method for each of its text formats."""

    def to_dict(self) -> JsonObject: ...


def check_output_path(args: Namespace, path: str | Path | None) -> None:
    """Raise if the file `path` would replace an input, or if its directory does not exist."""
    if path is None:
        return
    check_no_input_overwrite(args, path)
    if not Path(path).resolve().parent.is_dir():
        raise XaiCausalError(f"Cannot write {path}: its directory does not exist.")


def check_no_input_overwrite(args: Namespace, path: str | Path) -> None:
    """Raise if `path` exists and is an input, contains an input or is inside one."""
    output_path = Path(path).resolve()
    if not output_path.exists():
        return
    for option, input_path in _list_input_paths(args):
        contains_input = input_path.is_relative_to(output_path)
        is_inside_input = output_path.is_relative_to(input_path)
        if contains_input or is_inside_input or output_path.samefile(input_path):
            raise XaiCausalError(f"The output {path} would replace the {option} file.")


def _list_input_paths(args: Namespace) -> list[tuple[str, Path]]:
    """Return the option name and the resolved path of each input that exists."""
    config = read_config(args.config) if args.config else Config()
    candidates = [(option, getattr(args, option, None)) for option in _INPUT_OPTIONS]
    candidates += [("graph", config.graph), ("templates", config.templates)]
    if args.model and ":" in args.model:
        module_name = args.model.partition(":")[0]
        candidates.append(("model", module_name.replace(".", "/") + ".py"))
    resolved = [(option, Path(path).resolve()) for option, path in candidates if path]
    return [(option, path) for option, path in resolved if path.exists()]


def get_output_format(args: Namespace, supported_formats: Collection[str] | None = None) -> str:
    """Return `--format`, or else the format that the suffix of `--output` implies, or "text"."""
    suffix = Path(args.output or "").suffix.lower()
    output_format = args.format or _FORMATS_BY_SUFFIX.get(suffix, "text")
    if supported_formats is not None and output_format not in supported_formats:
        raise XaiCausalError(
            f"The output format of {args.command} must be one of {', '.join(supported_formats)}, "
            f"got {output_format}."
        )
    return output_format


def format_json(document: JsonObject) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def format_result(result: Result, output_format: str) -> str:
    if output_format == "json":
        return format_json(result.to_dict())
    return getattr(result, f"to_{output_format}")()


def write_output(text: str, path: str | None) -> None:
    """Write `text` atomically to `path`, or to stdout if `path` is None."""
    if path is None:
        print(text, end="")
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
