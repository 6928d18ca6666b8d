"""The Jinja environment. A template's suffix decides how users' text is escaped in it."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import jinja2

from xai_causal._utils.templating import filters
from xai_causal.errors import XaiCausalError

TemplateDirectory = str | Path | None
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# The templates are inside the package in a wheel, and next to it in a checkout.
BUILT_IN_TEMPLATE_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").is_dir() else _PACKAGE_DIRECTORY.parent
) / "templates"


class _OverrideLoader(jinja2.FileSystemLoader):
    """Loads the user's templates before the built-in ones, and detects changes to them.

    Jinja's `auto_reload` misses a new override, and an edit to a transitively imported template.
    """

    def __init__(self, template_directory: str | Path) -> None:
        super().__init__([template_directory, BUILT_IN_TEMPLATE_DIRECTORY])
        self._template_directory = Path(template_directory)
        self.version_by_path: dict[Path, tuple[int, int] | None] = {}

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        path = self._template_directory / template
        self.version_by_path.setdefault(path, _get_file_version(path))
        return super().get_source(environment, template)

    def is_stale(self) -> bool:
        """Return whether an override of a loaded template was added, edited or removed."""
        versions = self.version_by_path.copy()  # another thread may be loading a template
        return any(_get_file_version(path) != version for path, version in versions.items())


def render_template(
    template_name: str, template_directory: TemplateDirectory = None, /, **context: object
) -> str:
    """Render a template. A file of the same name in `template_directory` overrides it."""
    autoescape = template_name.endswith((".html", ".svg"))
    environment = get_environment(template_directory, autoescape=autoescape)
    try:
        text = environment.get_template(template_name).render(context)
    except jinja2.TemplateError as error:
        raise build_template_error(template_name, error) from error
    # `re` finds this literal prefix far faster than the equivalent `\n{3,}`.
    return re.sub(r"\n\n\n+", "\n\n", text).strip() + "\n"


def build_template_error(template_name: str, error: Exception) -> XaiCausalError:
    if isinstance(error, jinja2.TemplateSyntaxError):
        template_name = f"{error.name}, line {error.lineno}"
    return XaiCausalError(f"Template {template_name}: {error}")


def get_environment(
    template_directory: TemplateDirectory, *, autoescape: bool
) -> jinja2.Environment:
    """Return the shared environment, with its cache cleared if the user's templates changed."""
    environment = _create_environment(template_directory, autoescape)
    loader = environment.loader
    if isinstance(loader, _OverrideLoader) and loader.is_stale():
        loader.version_by_path.clear()
        assert environment.cache is not None
        environment.cache.clear()
    return environment


@lru_cache(maxsize=16)
def _create_environment(
    template_directory: TemplateDirectory, autoescape: bool
) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(BUILT_IN_TEMPLATE_DIRECTORY)
    if template_directory:
        if not Path(template_directory).is_dir():
            raise XaiCausalError(
                f"The template directory {str(template_directory)!r} does not exist."
            )
        loader = _OverrideLoader(template_directory)
    environment = jinja2.Environment(
        loader=loader,
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(filters.FILTERS)
    return environment


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the modification time and size of `path`, or None if it cannot be accessed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
