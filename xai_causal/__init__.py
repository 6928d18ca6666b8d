"""Explain single predictions of any tabular model as an argument a person can check."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "Ablation",
    "Audit",
    "CausalGraph",
    "Change",
    "Comparison",
    "Explainer",
    "Explanation",
    "Explanations",
    "Knowledge",
    "ModelComparison",
    "Overview",
    "Review",
    "ScoreChange",
    "XaiCausalError",
    "compare",
    "compare_models",
    "discover",
    "read_table",
    "sensitivity",
    "write_report",
]

if TYPE_CHECKING:
    from xai_causal.comparison.compare import compare
    from xai_causal.comparison.result import Comparison
    from xai_causal.counterfactual.result import Change
    from xai_causal.discovery.discover import discover
    from xai_causal.discovery.sensitivity import sensitivity
    from xai_causal.errors import XaiCausalError
    from xai_causal.explain.ablation import Ablation
    from xai_causal.explain.compare_models import compare_models
    from xai_causal.explain.explainer import Explainer
    from xai_causal.explain.result import Explanation, Explanations
    from xai_causal.files.read import read_table
    from xai_causal.graph.causal_graph import CausalGraph
    from xai_causal.graph.knowledge import Knowledge
    from xai_causal.inspection.audit import Audit
    from xai_causal.inspection.diff.model_comparison import ModelComparison
    from xai_causal.inspection.diff.score_change import ScoreChange
    from xai_causal.inspection.overview import Overview
    from xai_causal.inspection.review.result import Review
    from xai_causal.report.write import write_report
else:
    # Exports are imported on first use, so that `import xai_causal` and `--help` load no pandas.
    # Type checkers must not see `__getattr__`, or they would accept any misspelt name.
    _MODULE_BY_EXPORT = {
        "Ablation": "explain.ablation",
        "Audit": "inspection.audit",
        "CausalGraph": "graph.causal_graph",
        "Change": "counterfactual.result",
        "Comparison": "comparison.result",
        "Explainer": "explain.explainer",
        "Explanation": "explain.result",
        "Explanations": "explain.result",
        "Knowledge": "graph.knowledge",
        "ModelComparison": "inspection.diff.model_comparison",
        "Overview": "inspection.overview",
        "Review": "inspection.review.result",
        "ScoreChange": "inspection.diff.score_change",
        "XaiCausalError": "errors",
        "compare": "comparison.compare",
        "compare_models": "explain.compare_models",
        "discover": "discovery.discover",
        "read_table": "files.read",
        "sensitivity": "discovery.sensitivity",
        "write_report": "report.write",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_EXPORT:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
