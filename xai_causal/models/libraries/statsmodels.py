"""statsmodels adapter, for results fitted from a formula or from columns and a constant."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import BinaryModel, Logit, MultinomialModel, Poisson
from statsmodels.genmod.families import Binomial, links
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import RegressionModel
from statsmodels.robust.robust_linear_model import RLM

from xai_causal.errors import XaiCausalError
from xai_causal.models.adapter import DeclaredOutput, ModelAdapter
from xai_causal.models.structure import ModelStructure, to_float_matrix

_LINEAR_MODELS = (RegressionModel, RLM, Logit, MultinomialModel, Poisson)
# Compared by exact type, because other links are subclasses of these.
_SUPPORTED_LINKS = (links.Identity, links.Logit, links.Log)


class StatsmodelsAdapter(ModelAdapter):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if not hasattr(self.estimator, "model"):
            raise XaiCausalError("Pass the results that the statsmodels model's fit() returns.")
        self._model = self.estimator.model
        self._formula = getattr(self._model, "formula", None)

    def get_feature_names(self) -> list[str]:
        data = self._model.data
        if self._formula:
            terms = str(self._formula).partition("~")[2]
            return [
                name for name in data.frame if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", terms)
            ]
        columns = getattr(data.orig_exog, "columns", ())
        return [str(name) for index, name in enumerate(columns) if index != data.const_idx]

    def get_declared_output(self) -> DeclaredOutput:
        model = self._model
        self._reject_offsets()
        if isinstance(model, OrderedModel):
            return DeclaredOutput("probabilities", list(model.labels))
        if isinstance(model, MultinomialModel):
            return DeclaredOutput("probabilities", self._parse_labels(model._ynames_map.values()))
        if levels := self._get_binomial_levels():
            return DeclaredOutput("probabilities", levels)
        if isinstance(model, BinaryModel):
            return DeclaredOutput("probabilities")
        if not isinstance(getattr(model, "family", None), Binomial):
            return DeclaredOutput("numbers")
        if model.endog is None:  # after `remove_data`, classes and proportions look alike
            return DeclaredOutput()
        return DeclaredOutput("probabilities" if np.isin(model.endog, (0, 1)).all() else "numbers")

    def get_method(self, name: str) -> Callable[[Any], Any]:
        if self._get_binomial_levels():
            return self._predict_both_levels
        return self.estimator.predict if self._formula else self._predict_with_constant

    def extract_structure(self) -> ModelStructure | None:
        model = self._model
        is_supported_glm = isinstance(model, GLM) and type(model.family.link) in _SUPPORTED_LINKS
        if not (is_supported_glm or isinstance(model, _LINEAR_MODELS)):
            return None
        weights = to_float_matrix(self.estimator.params).reshape(len(model.exog_names), -1)
        if isinstance(model, MultinomialModel):  # the first class is the reference, with margin 0
            weights = np.insert(weights, 0, 0.0, axis=1)
        return ModelStructure(self._build_design_matrix, weights=weights)

    def _reject_offsets(self) -> None:
        """`predict` omits the offset and exposure of the fit when it is given new rows."""
        for parameter in ("exposure", "offset"):
            values = getattr(self._model, parameter, None)  # exposure is stored as its logarithm
            if values is not None and np.any(values):
                raise XaiCausalError(
                    f"The model was fitted with {parameter}=, which predict omits for new rows. "
                    "Pass a function that supplies it, such as "
                    f'lambda rows: results.predict(rows, {parameter}=rows["COLUMN"]).'
                )

    def _get_binomial_levels(self) -> list[Any]:
        """Return the two levels of a binomial formula's boolean or categorical response."""
        is_binomial = isinstance(getattr(self._model, "family", None), Binomial)
        names = self._model.endog_names if is_binomial and self._formula else None
        if not isinstance(names, list) or len(names) != 2:
            return []
        # "successes + failures ~ x" also has two names, which are not levels of one term.
        terms = {name.partition("[")[0] for name in names}
        return self._parse_labels(names) if len(terms) == 1 else []

    def _parse_labels(self, names: Iterable[str]) -> list[Any]:
        """Return the labels that statsmodels stores as text: "y[label]" for a formula."""
        labels = []
        for name in names:
            match = re.fullmatch(r".*?\[(.*)\]", name) if self._formula else None
            label = match[1] if match else name
            with suppress(ValueError):
                if re.fullmatch(r"True|False|-?[\d.]+", label):
                    label = json.loads(label.lower())
            labels.append(label)
        return labels

    def _predict_both_levels(self, rows: Any) -> np.ndarray:
        first_level = np.asarray(self.estimator.predict(rows))
        return np.column_stack([first_level, 1 - first_level])

    def _predict_with_constant(self, rows: Any) -> Any:
        return self.estimator.predict(self._build_design_matrix(rows))

    def _build_design_matrix(self, rows: Any) -> np.ndarray:
        if self._formula:
            return to_float_matrix(self.estimator._transform_predict_exog(rows)[0])
        matrix = np.asarray(rows, dtype=float)
        constant_index = self._model.data.const_idx
        if constant_index is not None and matrix.shape[1] < len(self._model.exog_names):
            matrix = np.insert(matrix, constant_index, 1.0, axis=1)
        return matrix


create_adapter = StatsmodelsAdapter
