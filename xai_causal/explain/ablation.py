"""`Explainer.evaluate_without`, and its result."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.types import JsonObject, Scalar
from xai_causal.argumentation.ablation import build_ablation_mask, evaluate_ablations
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.counterfactual.imputation import resolve_unknown_features
from xai_causal.explain.components import Components
from xai_causal.rendering.change_renderer import build_score_phrases
from xai_causal.rendering.statements.sensitivity import AblatedPrediction


@dataclass(frozen=True)
class Ablation:
    """The model's mean output when the background rows' values replace the row's `facts`."""

    facts: tuple[str, ...]
    prediction: Scalar
    score: float  # comparable with `Explanation.score`
    error: float  # the standard error of `score`
    scored: Scalar  # the class whose probability `score` is; None for regression
    verdict: Scalar  # the class, or "above" or "below"; None within two standard errors of a tie
    original_verdict: Scalar  # with all facts
    context: ExplanationContext = field(compare=False, repr=False)

    def to_dict(self) -> JsonObject:
        fields = {name: value for name, value in vars(self).items() if name != "context"}
        return fields | {"facts": list(self.facts)}

    def to_text(self) -> str:
        return self._render_template("ablation.txt")

    def to_html(self) -> str:
        return self._render_template("ablation.html", layout="page.html")

    def _repr_html_(self) -> str:
        return self._render_template("ablation.html", layout="notebook.html")

    def _render_template(self, template_name: str, **variables: object) -> str:
        statement = AblatedPrediction(
            features=self.facts,
            is_named=True,
            claim=self.verdict,
            is_unchanged=self.verdict == self.original_verdict,
            scored=self.scored,
            score=self.score,
        )
        sentence = statement.render_text(build_score_phrases(self.context, self.score))
        directory = self.context.template_directory
        return render_template(template_name, directory, sentence=sentence, **variables)


def evaluate_without(
    components: Components, row: pd.DataFrame, facts: str | Iterable[str] | None
) -> Ablation:
    """Marginalize `facts`, which name columns or features, out of one conformed `row`."""
    features = resolve_unknown_features(components.space, facts)
    predictor = components.predictor
    decision = predictor.decision
    problem = components.attributor.problem
    masks = build_ablation_mask(problem, features)[None]
    with predictor.diagnose_missing_values(row):
        _, (class_index,) = predictor.predict_rows(row)
        evaluation = components.attributor.engine.evaluate_batch(row)
        ((outcome,),) = evaluate_ablations(problem, decision, evaluation, [class_index], [masks])
    return Ablation(
        facts=features,
        prediction=decision.get_prediction(outcome.class_index, outcome.score),
        score=outcome.score,
        error=outcome.error,
        scored=decision.get_scored_class(class_index),
        verdict=decision.class_labels[outcome.class_index] if outcome.is_certain else None,
        original_verdict=decision.class_labels[class_index],
        context=components.context,
    )
