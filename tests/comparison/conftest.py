"""Small explainers whose Shapley values are known in closed form."""

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from xai_causal.data.bins import Bins


@pytest.fixture(scope="session")
def chain_case():
    """Return (explainer, X) for the graph cause -> effect. The model does not read the cause."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 4)), columns=["cause", "effect", "a", "b"])
    X["effect"] = X["cause"] + 0.3 * X["effect"]

    class Model:
        feature_names_in_ = ("effect", "a", "b")

        def predict(self, rows):
            return 2 * rows["effect"] + rows["a"] + rows["b"] + 2 * rows["a"] * rows["b"]

    knowledge = xc.Knowledge(require=[("cause", "effect")])
    explainer = xc.Explainer(Model(), knowledge=knowledge, discovery={"bootstrap": 0})
    return explainer.fit(X), X


@pytest.fixture(scope="session")
def chain_comparison(chain_case):
    explainer, X = chain_case
    rows = pd.DataFrame([[1.0, 1.0, 1.0, 1.2], [-1.0, -1.1, 0.1, 0.2]], columns=X.columns)
    return xc.compare(explainer, rows, ids=["high", "low"])


@pytest.fixture(scope="session")
def fit_without_discovery():
    """Return a function that fits an explainer on an empty graph, to skip causal discovery."""

    def fit_explainer(model, X, **settings):
        graph = xc.CausalGraph("prediction", {"prediction": Bins("prediction", "number")}, ())
        return xc.Explainer(model, graph=graph, **settings).fit(X)

    return fit_explainer
