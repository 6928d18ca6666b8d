"""Renders several explanations as one HTML list, in which each row expands to its argument."""

from collections.abc import Sequence

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.rendering.layouts import build_view_model, render_explanation

MAX_NOTEBOOK_ROWS = 20  # a notebook stores its outputs, and displays them unasked


def render_explanation_list(
    explanations: Sequence[ExplanationData],
    template_directory: TemplateDirectory,
    *,
    is_fragment: bool = False,
) -> str:
    """Return a page of all `explanations`, or a notebook fragment of the first ones."""
    if explanations and not template_directory:
        template_directory = explanations[0].context.template_directory
    listed = explanations[:MAX_NOTEBOOK_ROWS] if is_fragment else explanations
    entries = []
    for explanation in listed:
        headline = build_view_model(explanation, "standard", template_directory).headline
        body = render_explanation(
            explanation, "html", "standard", template_directory, layout="explanation_body"
        )
        entries.append((headline, body))
    return render_template(
        "explanations.html",
        template_directory,
        layout="notebook.html" if is_fragment else "page.html",
        entries=entries,
        row_count=len(explanations),
        provenance=explanations[0].provenance if explanations else None,
    )
