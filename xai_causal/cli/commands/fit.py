"""`xai-causal fit`: save an explainer and, without `--model`, the built-in model."""

import zlib
from argparse import Namespace
from pathlib import Path

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.templating.environment import render_template
from xai_causal.cli import inputs
from xai_causal.cli.output import check_output_path
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.models import default_forest
from xai_causal.persistence import explainer_file

_PICKLE_PREFIX_BYTES = 1 << 16


def run_command(args: Namespace) -> None:
    model_path = None if args.model else inputs.get_built_in_model_path(args.output)
    check_output_path(args, args.output)
    check_output_path(args, model_path)
    if model_path and model_path.exists() and not _is_companion_model_file(args.output, model_path):
        raise XaiCausalError(
            f"The built-in model would replace {model_path}, which was not saved with "
            f"{args.output}. Move that file, or choose another --output."
        )

    explainer = inputs.load_explainer(args)
    if model_path is None:
        explainer.save(args.output)
    else:
        _save_explainer_and_model(explainer, args.output, model_path)
    summary = render_template(
        "fitted.txt",
        explainer.components.template_directory,
        explainer=explainer,
        args=args,
        model_path=model_path,
    )
    print(summary, end="")


def _save_explainer_and_model(explainer: Explainer, explainer_path: str, model_path: Path) -> None:
    import joblib

    # The writes are nested, so that a failure of either leaves both files unchanged.
    with write_atomically(model_path, private=True) as temporary_path:
        joblib.dump(explainer.model_, temporary_path, compress=3)
        explainer.save(explainer_path)


def _is_companion_model_file(explainer_path: str, model_path: Path) -> bool:
    """Return whether an earlier `fit` wrote both files, without unpickling the model."""
    try:
        with model_path.open("rb") as file:
            compressed_prefix = file.read(_PICKLE_PREFIX_BYTES)
        pickle_prefix = zlib.decompressobj().decompress(compressed_prefix, _PICKLE_PREFIX_BYTES)
        has_built_in_model = explainer_file.read_document(explainer_path)["validation"] is not None
    except OSError, zlib.error, XaiCausalError:
        return False
    return has_built_in_model and default_forest.PICKLE_MODULE_NAME.encode() in pickle_prefix
