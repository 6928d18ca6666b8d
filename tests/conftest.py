import os
import shutil
from pathlib import Path

# Tests run in parallel processes, which threads would only slow down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"  # no plot may wait in a window

import pandas as pd
import pytest

import xai_causal as xc

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def titanic():
    return pd.read_csv(EXAMPLES / "titanic.csv")


@pytest.fixture(scope="session")
def titanic_explainer(titanic):
    """The built-in forest, with the example's labels and knowledge."""
    explainer = xc.Explainer.from_config(EXAMPLES / "titanic.toml")
    return explainer.fit(titanic.drop(columns="Survived"), titanic["Survived"])


@pytest.fixture(scope="session")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


def launch_browser(browser_type, commands, **options):
    path = next(filter(None, map(shutil.which, commands)), None)
    if path is None:
        pytest.skip(f"needs {commands[0]}")
    return browser_type.launch(executable_path=path, **options)


@pytest.fixture(scope="session")
def chromium(playwright):
    disabled_features = ["background-networking", "component-update", "sync", "quic"]
    commands = ["chromium", "chromium-browser", "google-chrome"]
    return launch_browser(
        playwright.chromium, commands, args=[f"--disable-{name}" for name in disabled_features]
    )


@pytest.fixture(scope="session")
def firefox(playwright):
    return launch_browser(playwright.firefox, ["firefox", "firefox-esr"], channel="moz-firefox")


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    launched = request.getfixturevalue(request.param)
    yield launched
    for context in launched.contexts:
        context.close()
