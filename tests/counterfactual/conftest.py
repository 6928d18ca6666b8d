from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from xai_causal.graph.structure import Edge


def _fit_with_graph(model, X, trusted=(), untrusted=(), **settings):
    noise = np.random.default_rng(0).normal(size=len(X))
    outputs = np.asarray(model(X))
    y = outputs.argmax(axis=1) if outputs.ndim == 2 else outputs
    y = pd.Series(y + noise if y.dtype == float else y, name="y")
    edges = [Edge(*edge, "-->", trusted=edge in trusted) for edge in (*trusted, *untrusted)]
    graph = xc.discover(X.assign(y=y), "y", refine=False, bootstrap=0)
    return xc.Explainer(model, graph=replace(graph, edges=tuple(edges)), **settings).fit(X, y)


@pytest.fixture(scope="session")
def fit_with_graph():
    """A function that fits an explainer whose graph has exactly the listed edges."""
    return _fit_with_graph


@pytest.fixture(scope="session")
def passengers(titanic):
    return titanic.drop(columns="Survived")


@pytest.fixture(scope="session")
def titanic_config_explainer(titanic, passengers):
    config = Path(__file__).parents[2] / "examples" / "titanic.toml"
    return xc.Explainer.from_config(config).fit(passengers, titanic["Survived"])
