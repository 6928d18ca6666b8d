"""Merge the command-line options into the config file's settings."""

from argparse import Namespace
from dataclasses import replace

from xai_causal.config import Config, read_config

# These options have the name of a `Config` field. A saved explainer fixes those of the first group.
_FIT_SETTINGS = ("title", "task", "scale", "threshold", "positive", "classes", "graph", "arrows")
_RUN_SETTINGS = ("target", "id", "templates")
_DISCOVERY_SETTINGS = ("alpha", "refine", "bootstrap", "algorithm")

FIT_TIME_OPTIONS = (*_FIT_SETTINGS, "protected", "seed", *_DISCOVERY_SETTINGS)


def load_config(args: Namespace) -> Config:
    """Return the settings of `--config`, overridden by the command-line options."""
    config = read_config(args.config) if args.config else Config()
    options = {name: value for name, value in vars(args).items() if value is not None}
    overrides = {name: options[name] for name in _FIT_SETTINGS + _RUN_SETTINGS if name in options}
    discovery_overrides = {name: options[name] for name in _DISCOVERY_SETTINGS if name in options}
    return replace(
        config,
        **overrides,
        protected=(*config.protected, *options.get("protected", ())),
        random_state=options.get("seed", config.random_state),
        discovery=replace(config.discovery, **discovery_overrides),
    )
