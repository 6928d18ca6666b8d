"""Explanations, with their tables, texts and pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, overload

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.types import JsonObject
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.argumentation.principal_reasons import PrincipalReason, select_principal_reasons
from xai_causal.explain.shap_export import convert_to_shap
from xai_causal.rendering import serialization
from xai_causal.rendering.explanation_list import render_explanation_list
from xai_causal.rendering.layouts import Style, render_explanation
from xai_causal.rendering.notices import Notice, build_notices, render_protected_notice
from xai_causal.rendering.plots import plot_explanation

if TYPE_CHECKING:
    import shap
    from matplotlib.axes import Axes


class Explanation(ExplanationData):
    """Why a model gave one row its prediction. docs/python.md lists the attributes.

    `to_text`, `to_markdown` and `to_html` take `templates`, a directory of overrides, and `style`:

    - "brief": the prediction and its main reasons, in at most 50 words.
    - "standard": the arguments on both sides with figures that add up, in at most 200 words.
    - "full": also every fact, each objection with its answer, the paths and the errors.
    - "letter": for the person concerned, with no statistics.
    """

    @property
    def reasons(self) -> pd.DataFrame:
        """The attribution of each feature, in descending order of absolute Shapley value."""
        frame = pd.DataFrame(self.facts, columns=Fact._fields, dtype=object).set_index("column")
        return frame.astype({"direct": float, "error": float, "total": float, "read": bool})

    @property
    def notice(self) -> str | None:
        """A warning for the letter's sender if a protected column is among its reasons."""
        return render_protected_notice(self)

    @property
    def principal_reasons(self) -> tuple[PrincipalReason, ...]:
        """The up to four distinct reasons that the letter gives."""
        return select_principal_reasons(self)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What the letter's sender should check. Each has `kind`, `fact` and `message`."""
        return build_notices(self)

    def to_dict(self) -> JsonObject:
        return serialization.convert_to_dict(self)

    def to_text(self, *, style: Style = "standard", templates: TemplateDirectory = None) -> str:
        return render_explanation(self, "txt", style, templates)

    def to_markdown(self, *, style: Style = "standard", templates: TemplateDirectory = None) -> str:
        return render_explanation(self, "md", style, templates)

    def to_html(self, *, style: Style = "standard", templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network and no JavaScript."""
        return render_explanation(self, "html", style, templates)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the arguments and their backing as a bar chart, on `ax` if given."""
        return plot_explanation(self, ax)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return (
            f"Explanation(id={self.id!r}, prediction={self.prediction!r}, score={self.score:.4g})"
        )

    def _repr_html_(self) -> str:
        return render_explanation(self, "html", "standard", None, layout="fragment")


@dataclass(frozen=True, eq=False, repr=False)
class Explanations(Sequence[Explanation]):
    """The explanations of several rows. `index` is that of the rows."""

    items: tuple[Explanation, ...]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self.items)

    @overload
    def __getitem__(self, key: int) -> Explanation: ...

    @overload
    def __getitem__(self, key: slice) -> Explanations: ...

    def __getitem__(self, key: int | slice) -> Explanation | Explanations:
        if isinstance(key, slice):
            return Explanations(self.items[key], self.index[key])
        return self.items[key]

    def __repr__(self) -> str:
        return f"Explanations({len(self)} rows)"

    def _repr_html_(self) -> str:
        return render_explanation_list(self.items, None, is_fragment=True)

    def to_dict(self) -> JsonObject:
        return {"explanations": [explanation.to_dict() for explanation in self]}

    def to_text(self, *, style: Style = "standard", templates: TemplateDirectory = None) -> str:
        """Return each row's text, separated by blank lines."""
        texts = [explanation.to_text(style=style, templates=templates) for explanation in self]
        return "\n\n".join(texts)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, on which each row expands to its explanation."""
        return render_explanation_list(self.items, templates)

    def to_frame(self) -> pd.DataFrame:
        """Return each row's prediction, reason codes and Shapley values."""
        records = [serialization.convert_to_record(explanation) for explanation in self]
        return pd.DataFrame(records, index=self.index)

    def to_shap(self) -> shap.Explanation:
        """Return the Shapley values as a `shap.Explanation`, for shap's own plots."""
        return convert_to_shap(self.items)
