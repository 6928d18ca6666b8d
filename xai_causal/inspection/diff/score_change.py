"""The public `ScoreChange`, with its tables, text and page."""

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.types import JsonObject
from xai_causal.inspection.diff.change_data import ScoreChangeData, serialize_provenances
from xai_causal.inspection.diff.change_view_model import ChangeViewModel

BASELINE_LABEL = "(baseline)"


class ScoreChange(ScoreChangeData):
    """The result of `Explainer.explain_change` and of `ModelComparison.explain`."""

    @property
    def effects(self) -> pd.Series:
        """Each feature's part of `score_after - score_before`, largest first.

        Between two models, the last entry is the difference between their baselines.
        """
        return self._build_series("effect", self.baseline_effect)

    @property
    def errors(self) -> pd.Series:
        """The standard errors of `effects`, which are 0 for exact values."""
        return self._build_series("error", 0.0)

    def to_dict(self) -> JsonObject:
        """Return JSON-compatible values. `effects` omits the features that did not change."""
        keys = ("fact", "before", "after", "effect", "error")
        return {
            "between": self.between,
            "scale": self._context.decision.scale_name,
            "scored": self.scored,
            "score_before": self.score_before,
            "score_after": self.score_after,
            "prediction_before": self.prediction_before,
            "prediction_after": self.prediction_after,
            "baseline_effect": self.baseline_effect,
            "effects": [{key: getattr(item, key) for key in keys} for item in self._changes],
            "provenance": self._serialize_provenance(),
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        """Return the explanation as plain text."""
        return self._render_template("score_change.txt", templates)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network and no JavaScript."""
        footer_variable = "provenance" if self.between == "rows" else "provenance_by_role"
        footer = {footer_variable: self._serialize_provenance()}
        return self._render_template("score_change.html", templates, **footer)

    __str__ = to_text

    def __repr__(self) -> str:
        parts = [f"{self.score_before:.4g} to {self.score_after:.4g}"]
        parts += [f"{item.fact} {item.effect:+.3g}" for item in self._changes[:3]]
        return f"ScoreChange({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return self._render_template("score_change_fragment.html", None)

    def _serialize_provenance(self) -> JsonObject:
        if self._deferred_provenances is None:
            return self._context.provenance._asdict()
        return serialize_provenances(self._deferred_provenances)

    def _render_template(
        self, template_name: str, templates: TemplateDirectory, **variables: object
    ) -> str:
        directory = templates or self._context.template_directory
        view_model = ChangeViewModel(self, directory)
        return render_template(template_name, directory, change=view_model, **variables)

    def _build_series(self, field_name: str, baseline_value: float) -> pd.Series:
        values = {item.fact: getattr(item, field_name) for item in self._changes}
        values |= {name: 0.0 for name in self._feature_names if name not in values}
        if self.between == "models":
            values[BASELINE_LABEL] = baseline_value
        return pd.Series(values, name=field_name, dtype=float).rename_axis("fact")
