"""The public result of `compare`, with its DataFrames and output formats."""

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.types import JsonObject
from xai_causal.comparison.records import ComparisonData
from xai_causal.comparison.view_model import render_comparison
from xai_causal.rendering.serialization import convert_named_tuples


class Comparison(ComparisonData):
    """A comparison of explanations with SHAP values, per row and in aggregate."""

    @property
    def values(self) -> pd.DataFrame:
        """The attributions of both methods, indexed by row id and column."""
        ids = [row.id for row in self.rows]
        return pd.concat([row.values for row in self.rows], keys=ids, names=["id"])

    @property
    def differences(self) -> pd.DataFrame:
        """The differences from SHAP in all rows.

        `other` is the second feature of an interaction, or the last feature on the strongest
        causal path of an upstream difference.
        """
        records = []
        for row in self.rows:
            for kind, column, amount, paths, partner in row.differences:
                other_feature = paths[0].through[-1] if paths else partner
                records.append((row.id, kind, column, other_feature, amount))
        return pd.DataFrame(records, columns=["id", "kind", "column", "other", "amount"])

    @property
    def agreement(self) -> pd.DataFrame:
        """The rank, sign, top-k and L1 agreement of `direct` and `total` with SHAP."""
        agreements = list(self.agreements.values())
        return pd.DataFrame(agreements, index=list(self.agreements), dtype=float)

    @property
    def measures(self) -> pd.DataFrame:
        """The faithfulness, stability and cost metrics, with the better method for each."""
        return pd.DataFrame(self.metrics).set_index("name")

    @property
    def curves(self) -> pd.DataFrame:
        """The deletion and insertion curves, indexed by test and number of columns."""
        curves = {
            (curve.test, curve.order): pd.Series(curve.leads, index=curve.columns, name=curve.order)
            for curve in self.lines
        }
        return pd.concat(curves, names=["test", "order", "columns"]).unstack("order")

    def to_dict(self) -> JsonObject:
        return {
            "shap": {
                "version": self.shap_version,
                "algorithm": self.shap_algorithm,
                "background_rows": self.background_rows,
            },
            "seeds": self.seeds,
            "top": self.top,
            "agreement": {kind: metrics._asdict() for kind, metrics in self.agreements.items()},
            "measures": convert_named_tuples(self.metrics),
            "curves": convert_named_tuples(self.lines),
            "rows": [
                {
                    "id": row.id,
                    "prediction": row.explanation.prediction,
                    "scored": row.explanation.scored,
                    "score": row.explanation.score,
                    "baseline": row.explanation.baseline,
                    "shap_baseline": row.shap_baseline,
                    "values": convert_named_tuples(row.attribution_pairs),
                    "differences": convert_named_tuples(row.differences),
                }
                for row in self.rows
            ],
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        return self._render_layout("comparison.txt", templates)

    def to_markdown(self, *, templates: TemplateDirectory = None) -> str:
        return self._render_layout("comparison.md", templates)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained HTML page that needs neither a network nor JavaScript."""
        return self._render_layout("comparison.html", templates)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"Comparison({len(self.rows)} rows, {self.seeds} seeds)"

    def _repr_html_(self) -> str:
        return self._render_layout("comparison_fragment.html", None)

    def _render_layout(self, layout: str, templates: TemplateDirectory) -> str:
        template_directory = templates or self.rows[0].explanation.context.template_directory
        return render_comparison(self, layout, template_directory)
