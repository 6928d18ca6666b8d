"""The optional TOML file: an explainer's settings, plus the options of the command line."""

import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from xai_causal.errors import XaiCausalError
from xai_causal.files.options import ReadOptions
from xai_causal.graph.knowledge import Knowledge
from xai_causal.settings import Names, ScalarValue, Settings, StrictSchema, parse_dataclass


@dataclass(frozen=True)
class DiscoveryOptions(StrictSchema):
    """Keyword arguments of `discover`. None selects the default."""

    alpha: float | None = None
    refine: bool | None = None
    bootstrap: int | None = None
    algorithm: str | None = None
    cuts: dict[str, tuple[ScalarValue, ...]] | None = None

    def to_kwargs(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class KnowledgeOptions(StrictSchema):
    tiers: tuple[Names, ...] = ()
    require: tuple[tuple[str, str], ...] = ()
    forbid: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Config(Settings):
    target: str | None = None
    graph: str | None = None
    templates: str | None = None
    knowledge: KnowledgeOptions | None = None
    discovery: DiscoveryOptions = DiscoveryOptions()
    file: ReadOptions = field(default_factory=ReadOptions)

    def get_explainer_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments of `Explainer`."""
        knowledge = Knowledge(**vars(self.knowledge)) if self.knowledge else None
        names = [setting.name for setting in fields(Settings)] + ["graph", "templates", "discovery"]
        return {name: getattr(self, name) for name in names} | {"knowledge": knowledge}


def read_config(path: str | Path) -> Config:
    """Parse a TOML config. Relative paths in it are resolved against its directory."""
    try:
        config = parse_dataclass(Config, tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise XaiCausalError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise XaiCausalError(f"The config {path} must be saved as UTF-8.") from None
    except (tomllib.TOMLDecodeError, XaiCausalError) as error:
        raise XaiCausalError(f"In the config {path}: {error}") from None
    config_directory = Path(path).parent
    return replace(
        config,
        graph=config.graph and str(config_directory / config.graph),
        templates=config.templates and str(config_directory / config.templates),
    )
