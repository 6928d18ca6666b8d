import re
from pathlib import Path

import pandas as pd

import xai_causal as xc
from tests import zoo
from xai_causal.config import read_config

SPECIAL_CHARACTER_NAME = 'pay "a\\b"\n[x] # \x7f'


def test_every_config_line_can_be_uncommented(run_cli):
    X, y = zoo.make_table()
    frame = pd.get_dummies(X, columns=["job"], dtype=int).rename(
        columns={"income": SPECIAL_CHARACTER_NAME}
    )
    frame = frame.assign(key=[f"K{index}" for index in range(300)], double=2 * X.noise, y=y > 0)
    frame.to_parquet("data.parquet")
    run_cli("init", "data.parquet", "--target", "y", "-o", "config.toml")
    config = read_config("config.toml")
    assert (config.target, config.id) == ("y", "key")

    text = Path("config.toml").read_text()
    text = re.sub(r"(  # \[.*\n)  # \[.*\n", r"\1", text)  # keep one direction per edge
    Path("uncommented.toml").write_text(re.sub(r"(?m)^( *)# ", r"\1", text))
    config = read_config("uncommented.toml")
    assert config.kinds[SPECIAL_CHARACTER_NAME] == "number" and len(config.groups["job"]) == 3
    assert len(config.rules.drop) == 1 and config.knowledge.require

    explainer = xc.Explainer.from_config(config).fit(frame.drop(columns="y"), frame.y)
    confirmed = {(edge.source, edge.target) for edge in explainer.graph_.edges if edge.confirmed}
    assert confirmed >= set(config.knowledge.require)
    assert [rule.kind for rule in explainer.rules_] == ["one_of"]
    assert "exists" in run_cli(
        "init", "data.parquet", "--target", "y", "-o", "uncommented.toml", status=1
    )


def test_inferred_id_labels_the_row_but_row_option_is_a_row_number(run_cli):
    X, y = zoo.make_table()
    X.assign(y=y > 0, customer_id=range(300, 0, -1)).to_csv("data.csv", index=False)
    options = ["explain", "data.csv", "--target", "y", "--bootstrap", "0", "--row", "2"]
    assert run_cli(*options).startswith("customer_id 299: ")
    assert run_cli(*options, "--id", "customer_id").startswith("customer_id 2: ")
