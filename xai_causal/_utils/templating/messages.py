"""The macros of a file in `templates/words/`, as functions that return one line of plain text."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import jinja2
from jinja2.environment import TemplateModule

from xai_causal._utils.templating.environment import (
    BUILT_IN_TEMPLATE_DIRECTORY,
    TemplateDirectory,
    build_template_error,
    get_environment,
)
from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal.errors import XaiCausalError


class MessageCatalog:
    """`catalog.name(...)` calls the user's macro of that name, or else the built-in one."""

    def __init__(
        self, template_name: str, user_macros: TemplateModule, built_in_macros: TemplateModule
    ) -> None:
        self._template_name = template_name
        self._user_macros = user_macros
        self._built_in_macros = built_in_macros

    def __getattr__(self, name: str) -> Callable[..., str]:
        macro = getattr(self._user_macros, name, None) or getattr(self._built_in_macros, name)

        @lru_cache(maxsize=1024, typed=True)  # most messages recur from row to row
        def render_message(*arguments: object) -> str:
            try:
                return " ".join(strip_control_characters(macro(*arguments)).split())
            except (jinja2.TemplateError, TypeError) as error:
                raise build_template_error(f"{self._template_name}, macro {name}", error) from error

        setattr(self, name, render_message)
        return render_message


def get_message_catalog(catalog_name: str, template_directory: TemplateDirectory) -> MessageCatalog:
    """Return the catalog of `words/<catalog_name>.jinja`, reloaded if the user's file changed."""
    template_name = f"words/{catalog_name}.jinja"
    environment = get_environment(template_directory, autoescape=False)
    try:
        template = environment.get_template(template_name)
        return _build_message_catalog(template_name, template, template_directory)
    except jinja2.TemplateError as error:
        raise build_template_error(template_name, error) from error


@lru_cache(maxsize=64)  # a reloaded `template` is a new object, and therefore a new key
def _build_message_catalog(
    template_name: str, template: jinja2.Template, template_directory: TemplateDirectory
) -> MessageCatalog:
    if template_directory:
        for path in Path(template_directory, "words").glob("*.jinja"):
            if not (BUILT_IN_TEMPLATE_DIRECTORY / "words" / path.name).exists():
                raise XaiCausalError(f"No text uses {path}. Copy a file of templates/words anew.")
    built_in_template = get_environment(None, autoescape=False).get_template(template_name)
    return MessageCatalog(template_name, template.module, built_in_template.module)
