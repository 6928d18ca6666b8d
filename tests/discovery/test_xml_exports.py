from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc


@pytest.mark.parametrize("character", ["\x01", "\x0b", "\ufffe", "\uffff"])
def test_characters_that_xml_forbids_are_replaced(character):
    rng = np.random.default_rng(0)
    plan = rng.choice(["basic", f"full{character}"], 200)
    table = pd.DataFrame(
        {f"plan{character}type": plan, "y": (plan == "basic") ^ (rng.random(200) < 0.2)}
    )
    graph = xc.discover(table, "y", bootstrap=0)
    for text in (graph.to_graphml(), graph.to_graphml(by="value"), graph.to_svg(by="value")):
        assert "plan" in ElementTree.tostring(ElementTree.fromstring(text), encoding="unicode")
