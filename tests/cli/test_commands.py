import json
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo
from tests.conftest import EXAMPLES
from xai_causal.cli.parser import COMMANDS, import_command_module

TITANIC = str(EXAMPLES / "titanic.csv")
NO_BOOTSTRAP = ["--bootstrap", "0"]


@pytest.fixture
def table(tmp_path):
    X, y = zoo.make_table()
    frame = X.assign(
        y=y.gt(0).map({True: "yes", False: "no"}), key=[f"{index:03}" for index in range(300)]
    )
    frame = frame.astype({"income": float})
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame


def test_the_command_and_python_agree(run_cli, titanic, titanic_explainer):
    explanation = titanic_explainer.explain(titanic.iloc[24])
    options = [TITANIC, "--config", EXAMPLES / "titanic.toml", "--row", 25]
    assert run_cli("explain", *options) == explanation.to_text()
    assert json.loads(run_cli("explain", *options, "--format", "json")) == explanation.to_dict()


def test_pipeline_receives_a_reformatted_file_in_its_training_format(run_cli, table):
    X = table.drop(columns=["y", "key"])
    model = zoo.make_model_pipeline(zoo.LogisticRegression()).fit(X, table.y)
    joblib.dump(model, "model.joblib")
    reformatted = table.assign(job=table.job.str.upper()).rename(columns=str.title).iloc[:, ::-1]
    with open("reformatted.csv", "w", encoding="utf-8-sig") as file:  # noqa: PTH123
        file.write("Applicants\n\n" + reformatted.to_csv(sep=";", decimal=",", index=False))
    options = [
        "--target",
        "y",
        "--id",
        "key",
        "--row",
        "007",
        "--model",
        "model.joblib",
        *NO_BOOTSTRAP,
    ]
    from_original = json.loads(run_cli("explain", "data.csv", *options, "--format", "json"))
    from_reformatted = json.loads(
        run_cli("explain", "reformatted.csv", *options, "--format", "json")
    )
    assert from_original["id"] == from_reformatted["id"] == "007"
    assert (
        from_original["score"]
        == from_reformatted["score"]
        == pytest.approx(model.predict_proba(X[7:8])[0, 1])
    )
    assert from_original["baseline"] == pytest.approx(from_reformatted["baseline"])


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_native_booster_file_is_loaded(run_cli, table, suffix):
    xgboost = pytest.importorskip("xgboost")
    data = table.select_dtypes("number").assign(y=table.y.eq("yes").astype(int))
    data.to_csv("numeric.csv", index=False)
    X = data.drop(columns="y")
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, data.y)
    model.save_model(f"model.{suffix}")
    options = ["--target", "y", "--model", f"model.{suffix}", "--row", 1, "--format", "json"]
    explanation = json.loads(run_cli("explain", "numeric.csv", *options, *NO_BOOTSTRAP))
    assert explanation["score"] == pytest.approx(model.predict_proba(X[:1])[0, 1], abs=1e-6)


def test_classes_option_sets_the_output_order(run_cli, table):
    xgboost = pytest.importorskip("xgboost")
    X = table.select_dtypes("number")
    X.assign(y=table.y).to_csv("numeric.csv", index=False)
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, table.y == "no"))
    booster.save_model("model.json")
    options = ["--target", "y", "--model", "model.json", "--classes", "yes,no", "--row", 1]
    explanation = json.loads(
        run_cli("explain", "numeric.csv", *options, "--format", "json", *NO_BOOTSTRAP)
    )
    is_no = booster.predict(xgboost.DMatrix(X[:1]))[0] > 0.5
    assert explanation["prediction"] == ("no" if is_no else "yes")


def test_saved_explainer_replaces_fitting(run_cli, table, tmp_path):
    fit_arguments = ["data.csv", "--target", "y", "--id", "key", *NO_BOOTSTRAP]
    assert "on held-out rows" in run_cli("fit", *fit_arguments, "-o", "saved.xai")
    saved_options = ["--explainer", "saved.xai", "--model", "saved.model.joblib"]
    table[7:8].drop(columns="y").to_csv("one.csv", index=False)
    assert run_cli("explain", "one.csv", *saved_options, "--row", "007") == run_cli(
        "explain", *fit_arguments, "--row", "007"
    )
    assert "income" in run_cli("graph", "saved.xai")
    assert (
        run_cli("report", "one.csv", *saved_options, "-o", "pages").strip().endswith("index.html")
    )
    assert "Add --model saved.model.joblib" in run_cli(
        "explain", "one.csv", *saved_options[:2], "--row", 7, status=1
    )
    assert "fit again" in run_cli(
        "explain", "one.csv", *saved_options, "--row", 7, "--threshold", 0.2, status=1
    )


def test_imported_function_supports_every_explain_option(run_cli, table, tmp_path):
    model = "tests.zoo:predict_true_probability"
    options = ["explain", "data.csv", "--target", "y", "--row", 3, "--model", model, *NO_BOOTSTRAP]
    query_options = [
        "--what-if",
        "children=4",
        "--no-propagate",
        "--recourse",
        "--extensions",
        "stable",
    ]
    explanation = json.loads(run_cli(*options, *query_options, "--format", "json"))
    assert explanation["what_if"]["score"] == pytest.approx(
        zoo.predict_true_probability(table[2:3].assign(children=4))[0]
    )
    assert explanation["recourse"][0]["prediction"] != explanation["prediction"]
    assert len(explanation["extensions"]["with_debate"]) == 1
    assert "att(" in run_cli(*options, "--format", "apx")
    run_cli(*options, "-o", "row.html")
    assert (tmp_path / "row.html").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data.csv --target incme --row 1", "Unknown target 'incme'. Did you mean 'income'?"),
        ("data.csv --row 1", "--target"),
        ("data.csv --target y --row 301", "numbered from 1 to 300"),
        ("data.csv --target y --id key --row 0a12", "No row has the key '0a12'"),
        ("data.csv --target y --id job --row clerk", "rows have the job 'clerk'"),
        ("data.csv --target y --id kye --row 1", "Unknown id column 'kye'"),
        ("absent.csv --target y --row 1", "absent.csv"),
        ("data.csv --target y --row 1 --model https://example.org/m.pkl", "neither a local file"),
        ("data.csv --target y --row 1 --model data.csv", "as a joblib, pickle or ONNX file"),
        ("data.csv --target y --row 1 --model tests.zoo:absent", "no attribute 'absent'"),
        ("data.csv --target y --row 1 --config data.csv", "In the config data.csv"),
        ("data.csv --target y --row 1 --what-if age", "COLUMN=VALUE"),
        ("data.csv --target y --row 1 -o data.csv", "would replace the data file"),
        ("data.csv --row 1 --explainer data.csv", "damaged, or is not a saved explainer"),
    ],
)
def test_invalid_input_prints_a_one_line_error(run_cli, table, arguments, message):
    error = run_cli(
        "explain",
        *arguments.split(),
        *(NO_BOOTSTRAP if "explainer" not in arguments else []),
        status=1,
    )
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('protcted = ["job"]', "Did you mean 'protected'"),
        ('[labels]\nfixed = ["job"]', "'fixed' belongs in another table"),
        ('[labels.columns.jbo]\nlabel = "work"', "Unknown column 'jbo'"),
        ('[knowledge]\nrequire = [["age", "job"], ["job", "age"]]', "cycle"),
        ('[file]\nseperator = ";"', "Did you mean 'separator'"),
        ('threshold = "high"', "Setting threshold"),
    ],
)
def test_invalid_config_error_names_the_setting(run_cli, table, tmp_path, config, message):
    (tmp_path / "bad.toml").write_text(config)
    assert message in run_cli(
        "explain", "data.csv", "--target", "y", "--row", 1, "--config", "bad.toml", status=1
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_entry_point(command):
    assert callable(import_command_module("commands", command).run_command)


def test_help_imports_no_numerical_library():
    code = (
        "import sys, xai_causal, xai_causal.cli as cli; cli.build_parser().format_help();"
        "print([m for m in ('numpy', 'shap', 'causallearn', 'matplotlib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(getattr(xc, name) for name in xc.__all__)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_wide_file_raises_no_pandas_warning(run_cli):
    rng = np.random.default_rng(0)
    wide_table = pd.DataFrame(rng.integers(2, size=(80, 110))).add_prefix("c").eval("y = c0")
    wide_table.to_csv("wide.csv", index=False)
    joblib.dump(
        zoo.LogisticRegression().fit(wide_table.drop(columns="y"), wide_table.y), "model.joblib"
    )
    options = ["wide.csv", "--target", "y", "--model", "model.joblib"]
    run_cli("graph", *options, *NO_BOOTSTRAP, "-o", "graph.json")
    query_options = ["--row", 1, "--what-if", "c0=1", "--recourse"]
    assert "c0" in run_cli("explain", *options, "--graph", "graph.json", *query_options)


def test_fit_replaces_only_the_model_file_that_it_wrote(run_cli, tmp_path):
    fit_arguments = ["fit", TITANIC, "--target", "Survived", *NO_BOOTSTRAP, "-o"]
    (tmp_path / "credit.model.joblib").write_text("user data")
    assert "would replace credit.model.joblib" in run_cli(*fit_arguments, "credit.xai", status=1)
    assert (tmp_path / "credit.model.joblib").read_text() == "user data"
    for output in ("why.v1", "why.v2", "why.v1"):
        run_cli(*fit_arguments, output)
    models = {path.name for path in tmp_path.glob("why*.joblib")}
    assert models == {"why.v1.model.joblib", "why.v2.model.joblib"}
    joblib.dump(zoo.predict_true_probability, tmp_path / "why.v1.model.joblib", compress=3)
    assert "would replace" in run_cli(*fit_arguments, "why.v1", status=1)


def test_no_output_replaces_a_graph_that_is_read(run_cli, tmp_path):
    data = [TITANIC, "--target", "Survived", *NO_BOOTSTRAP]
    run_cli("report", *data, "--rows", "1", "--no-recourse", "-o", "out")
    (tmp_path / "c.toml").write_text('graph = "out/graph.json"')
    for graph_options in (["--graph", "out/graph.json"], ["--config", "c.toml"]):
        for command, output in (("graph", "out/graph.json"), ("report", "out")):
            assert "would replace the graph" in run_cli(
                command, *data, *graph_options, "-o", output, status=1
            )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_on_standard_output_is_one_line():
    command = [sys.executable, "-m", "xai_causal", "graph", TITANIC, "--target", "Survived"]
    with Path("/dev/full").open("w") as full_device:
        process = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert process.stderr == "xai-causal: Cannot write the output: No space left on device.\n"


def test_audit_and_unknown_features_match_the_python_api(run_cli, titanic, titanic_explainer):
    options = [TITANIC, "--config", EXAMPLES / "titanic.toml", "--format", "json"]
    protected_explainer = xc.Explainer.from_config(EXAMPLES / "titanic.toml", protected=["Sex"])
    protected_explainer.fit(titanic.drop(columns="Survived"), titanic.Survived)
    audit = protected_explainer.audit(titanic, titanic.Survived)
    expected = audit.to_dict() | {"data_name": "titanic.csv"}
    assert json.loads(run_cli("audit", *options, "--protected", "Sex")) == expected
    explanation = titanic_explainer.explain(titanic.iloc[24], unknown=["Age", "Fare"])
    output = run_cli("explain", *options, "--row", 25, "--unknown", "age", "--unknown", "Fare")
    assert json.loads(output) == explanation.to_dict()
