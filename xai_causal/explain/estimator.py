"""The life cycle of an explainer: its parameters, `fit`, saving and the fitted attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from xai_causal._utils.types import Scalar, TableLike, VectorLike
from xai_causal.argumentation.letter_context import find_favorable_index
from xai_causal.config import Config, DiscoveryOptions, read_config
from xai_causal.constraints.kinds import Constraint
from xai_causal.data.schema import Schema
from xai_causal.errors import NotFittedError, XaiCausalError, check_choices
from xai_causal.explain.components import Components
from xai_causal.fitting.fit import fit_explainer
from xai_causal.fitting.fit_input import FitInput
from xai_causal.fitting.result import FitResult
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.knowledge import Knowledge
from xai_causal.models.default_forest import ValidationScore
from xai_causal.models.scale import Scale
from xai_causal.persistence.explainer_file import load_explainer, save_explainer
from xai_causal.settings import Settings, parse_dataclass

if TYPE_CHECKING:
    # scikit-learn ships no types, and an untyped base class would make any attribute valid.
    class BaseEstimator:
        @classmethod
        def _get_param_names(cls) -> list[str]: ...

        def get_params(self, deep: bool = True) -> dict[str, Any]: ...

        def set_params(self, **params: object) -> Self: ...
else:
    from sklearn.base import BaseEstimator

type ColumnNames = str | Sequence[str] | None


class ExplainerEstimator(BaseEstimator):
    """The scikit-learn side of `Explainer`, which adds the questions about rows."""

    def __init__(
        self,
        model: object = None,
        *,
        graph: CausalGraph | str | Path | None = None,
        knowledge: Knowledge | None = None,
        discovery: Mapping[str, Any] | DiscoveryOptions | None = None,
        templates: str | Path | None = None,
        id: str | None = None,
        title: str | None = None,
        kinds: Mapping[str, str] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        task: Literal["classification", "regression"] | None = None,
        output: int | str | None = None,
        scale: Scale | None = None,
        classes: Sequence[Scalar] | None = None,
        positive: Scalar = None,
        threshold: float | None = None,
        favorable: Scalar = None,
        compare_with: Mapping[str, Any] | None = None,
        protected: ColumnNames = None,
        fixed: ColumnNames = None,
        actionable: ColumnNames = None,
        directions: Mapping[str, str] | None = None,
        ranges: Mapping[str, tuple[Scalar, Scalar]] | None = None,
        allowed: Mapping[str, Sequence[Scalar]] | None = None,
        costs: Mapping[str, float] | None = None,
        max_change: Mapping[str, float | str] | None = None,
        level_order: Mapping[str, Sequence[Scalar]] | None = None,
        arrows: Literal["confirmed", "learnt"] = "confirmed",
        rules: Mapping[str, Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        letter: Mapping[str, Any] | None = None,
        pairs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        **unknown_parameters: object,
    ) -> None:
        """Store and validate the parameters, which docs/config.md describes in full.

        Args:
            model: A fitted estimator, a Pipeline or a function. If None, `fit` trains a forest.
            graph: A causal graph, or the path of one, to use instead of causal discovery.
            knowledge: Background knowledge that constrains causal discovery.
            discovery: The options `alpha`, `refine`, `bootstrap`, `algorithm` and `cuts`.
            templates: A directory whose files override the built-in templates.
            id: The column that identifies rows. By default the index, or an inferred id column.
            title: A column, such as a name, to print beside the id in each heading.
            kinds: Column kinds that override the inferred ones.
            groups: The columns of each multi-column feature. One-hot columns are detected.
            task: "classification" or "regression", if the model does not declare it.
            output: The index or name of the output to explain, for a multi-output model.
            scale: The scale on which attributions add up: "probability" or "log-odds" for a
                classifier, and "value" or "log" for a regressor.
            classes: The label of each output, in order, for a model that declares none.
            positive: The scored class of a binary classifier. By default the last.
            threshold: The decision threshold. By default the model's own.
            favorable: The favorable outcome for the subject: a class, or "above" or "below".
            compare_with: A filter that selects the background rows. By default all rows.
            protected: The columns whose use each explanation reports.
            fixed: The columns that recourse never changes.
            actionable: The columns that a person can change.
            directions: By column, the only direction of recourse: "up" or "down".
            ranges: By column, the lowest and highest value that recourse proposes.
            allowed: By column, the only values that recourse proposes.
            costs: By column, the relative cost of a change.
            max_change: By column, the largest change that recourse proposes: an amount, or a
                percentage of the row's value such as "25%".
            level_order: By categorical column, its levels from lowest to highest, for recourse.
            arrows: The edges that propagate changes: "confirmed", or also trusted "learnt" ones.
            rules: Constraints of the table to `add` or `drop`, and whether to `learn` any.
            labels: Display names for the outcome, the columns and their values.
            letter: The `sender`, `addressee`, `date`, `contact`, `role` and `forbidden` reasons.
            pairs: The number of antithetic permutation pairs per row. More reduce the error.
            random_state: The seed of all sampling, or None for a new one at each fit.
        """
        arguments = locals()
        parameters = {name: arguments[name] for name in self._get_param_names()}
        _validate_parameters(parameters, unknown_parameters)
        self.__dict__.update(parameters)
        self._components: Components | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. Those of `model` are never included, as it is already fitted."""
        return super().get_params(deep=False)

    def set_params(self, **params: object) -> Self:
        """Validate and set parameters, which take effect at the next `fit`."""
        _validate_parameters(self.get_params(), params)
        return super().set_params(**params)

    @classmethod
    def from_config(cls, config: str | Path | Config, model: object = None, **options: Any) -> Self:
        """Return an explainer with the settings of a TOML file. `options` override them."""
        if not isinstance(config, Config):
            config = read_config(config)
        return cls(model, **(config.get_explainer_kwargs() | options))

    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        *,
        reference: TableLike | VectorLike | None = None,
        progress: bool = False,
    ) -> Self:
        """Infer the schema, learn the causal graph and prepare a Shapley engine for the model.

        Args:
            X: The rows, as a DataFrame or an array.
            y: Their observed outcomes. If None, the graph's outcome is the model's prediction,
                and no argument can be confirmed.
            sample_weight: The weight of each row in the baseline and in the background.
            reference: The comparison group, as rows or as a mask of `X`. By default all rows.
            progress: Whether to show a progress bar on standard error.
        """
        parameters = self.get_params()
        model = parameters["model"]
        settings = _parse_settings(parameters)
        graph = parameters["graph"]
        if isinstance(graph, str | Path):
            graph = CausalGraph.load(graph)
        fit_result = fit_explainer(
            model,
            FitInput.from_data(model, X, y, sample_weight, settings.output),
            settings,
            graph=graph,
            knowledge=parameters["knowledge"],
            discovery=parse_dataclass(DiscoveryOptions, parameters["discovery"] or {}),
            reference=reference,
            progress=progress,
        )
        find_favorable_index(settings, fit_result.predictor.decision)  # raises if it is unknown
        check_choices(
            "addressee column", settings.letter.addressee, fit_result.sample.space.all_columns
        )
        return self._set_fit_result(fit_result)

    def save(self, path: str | Path) -> None:
        """Write everything but the model to one file, which contains real background rows."""
        save_explainer(self.components.fit_result, path)

    @classmethod
    def load(cls, path: str | Path, model: object, *, templates: str | Path | None = None) -> Self:
        """Read a saved explainer. `model` must be the one that it was fitted with."""
        fit_result = load_explainer(path, model)
        explainer = cls(
            model,
            graph=None if fit_result.discovery else fit_result.graph,
            knowledge=fit_result.knowledge,
            discovery=fit_result.discovery,
            templates=templates,
            **vars(fit_result.settings),
        )
        return explainer._set_fit_result(fit_result)

    @property
    def components(self) -> Components:
        """The parts of a fitted explainer, for this package's own use."""
        if self._components is None:
            raise NotFittedError("The explainer is not fitted. Call its fit method first.")
        return self._components

    @property
    def model_(self) -> Any:
        """The model that is explained: the one given, or the built-in forest."""
        return self.components.predictor.model.source

    @property
    def engine_(self) -> str:
        """The name of the Shapley engine, such as "exact trees"; see docs/method.md."""
        return self.components.attributor.engine.name

    @property
    def graph_(self) -> CausalGraph:
        return self.components.fit_result.graph

    @property
    def schema_(self) -> Schema:
        """The columns that a row must have."""
        return self.components.space.columns

    @property
    def groups_(self) -> dict[str, tuple[str, ...]]:
        """The columns of each multi-column feature."""
        groups = self.components.space.groups.groups
        return {name: group.columns for name, group in groups.items()}

    @property
    def rules_(self) -> tuple[Constraint, ...]:
        """The constraints that nearly every row meets. Each has `name`, `kind` and `facts`."""
        return self.components.fit_result.rules

    @property
    def left_out_(self) -> Mapping[str, str]:
        """The ids, free text and constants that the graph and the built-in model do not use."""
        return self.components.space.left_out

    @property
    def validation_(self) -> ValidationScore | None:
        """The built-in model's out-of-bag accuracy, or its R² for regression."""
        return self.components.fit_result.validation

    def __sklearn_is_fitted__(self) -> bool:
        return self._components is not None

    def __sklearn_clone__(self) -> Self:
        """Share the fitted model, which scikit-learn's default `clone` would reset."""
        return type(self)(**self.get_params())

    def _set_fit_result(self, fit_result: FitResult) -> Self:
        templates = self.get_params()["templates"]
        template_directory = str(Path(templates).resolve()) if templates else None
        self._components = Components(fit_result, template_directory)
        return self


def _validate_parameters(current: Mapping[str, Any], updates: Mapping[str, object]) -> None:
    check_choices("setting", updates, current)
    parameters = {**current, **updates}
    _parse_settings(parameters | {"random_state": 0})  # must not consume a RandomState's numbers
    parse_dataclass(DiscoveryOptions, parameters["discovery"] or {})
    if parameters["graph"] is not None and parameters["knowledge"] is not None:
        raise XaiCausalError("Give a graph or knowledge, not both: knowledge guides discovery.")


def _parse_settings(parameters: Mapping[str, Any]) -> Settings:
    """Return the validated settings, with `random_state` resolved to an integer seed."""
    values = {field.name: parameters[field.name] for field in fields(Settings)}
    random_state = values["random_state"]
    if random_state is None:
        random_state = np.random.RandomState()
    if isinstance(random_state, np.random.RandomState):
        values["random_state"] = random_state.randint(2**31)
    explicit_values = {name: value for name, value in values.items() if value is not None}
    return parse_dataclass(Settings, explicit_values)
