"""Renders an explanation in one of its styles, as text, Markdown or HTML."""

import warnings
from typing import Literal, get_args

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.errors import check_choices
from xai_causal.rendering.formatting import ExplanationFormatter, LetterFormatter
from xai_causal.rendering.full_view_model import FullExplanationViewModel
from xai_causal.rendering.letter import build_letter, build_letterhead
from xai_causal.rendering.notices import render_protected_notice
from xai_causal.rendering.prose import build_brief
from xai_causal.rendering.statements.base import Sentence
from xai_causal.rendering.view_model import FULL_DETAIL, STANDARD_DETAIL
from xai_causal.settings import Settings

Style = Literal["brief", "standard", "full", "letter"]
STYLES = get_args(Style)
PROSE_BUILDERS = {"brief": build_brief, "letter": build_letter}


def get_default_recourse(
    settings: Settings, style: str, output_format: str = "text"
) -> bool | dict[str, object]:
    """Return the `recourse` argument that a page or a letter's advice needs."""
    if style != "letter":
        return output_format == "html"
    if settings.actionable and settings.favorable is not None:
        return {"to": settings.favorable}
    return False


def build_view_model(
    explanation: ExplanationData, style: str, template_directory: TemplateDirectory
) -> FullExplanationViewModel:
    formatter_type = LetterFormatter if style == "letter" else ExplanationFormatter
    formatter = formatter_type(explanation)
    detail = STANDARD_DETAIL if style == "standard" else FULL_DETAIL
    return FullExplanationViewModel(formatter, template_directory, detail)


def list_sentences(explanation: ExplanationData, style: str) -> list[Sentence]:
    """Return every statement that `style` prints, with its text."""
    view_model = build_view_model(explanation, style, explanation.context.template_directory)
    if style in PROSE_BUILDERS:
        return PROSE_BUILDERS[style](view_model).sentences
    if style == "full":
        return view_model.list_full_sentences()
    return view_model.list_sentences()


def render_explanation(
    explanation: ExplanationData,
    suffix: str,
    style: str,
    template_directory: TemplateDirectory,
    *,
    layout: str = "explanation",
    **template_variables: object,
) -> str:
    """Render the template `layout.suffix`. The brief and letter styles always use `prose`."""
    check_choices("style", [style], STYLES)
    template_directory = template_directory or explanation.context.template_directory
    view_model = build_view_model(explanation, style, template_directory)
    if style == "letter" and (notice := render_protected_notice(explanation)):
        warnings.warn(notice, stacklevel=3)
    if style in PROSE_BUILDERS:
        layout = "prose_body" if layout == "explanation_body" else "prose"
        template_variables["letterhead"] = (
            build_letterhead(view_model) if style == "letter" else None
        )
        template_variables["blocks"] = PROSE_BUILDERS[style](view_model).blocks
    if suffix == "html":  # only pages show it, and reading it runs the graph's bootstrap
        template_variables["provenance"] = explanation.provenance
    return render_template(
        f"{layout}.{suffix}",
        template_directory,
        why=explanation,
        view=view_model.formatter,
        story=view_model,
        say=view_model.messages,
        style=style,
        **template_variables,
    )
