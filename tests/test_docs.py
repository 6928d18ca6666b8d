"""Run the code in the README and the manual, and check their links."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from fastapi import FastAPI

import xai_causal as xc
from tests.conftest import EXAMPLES
from xai_causal.cli import main
from xai_causal.cli.parser import build_parser

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_link_targets_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@every_page
def test_the_code_runs(page, titanic, titanic_explainer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    X, y = titanic.drop(columns="Survived"), titanic["Survived"]
    X[:30].to_csv("new.csv", index=False)
    (tmp_path / "rows").mkdir()
    X[:30].to_parquet("rows/part.parquet")
    # The variables that the pages assume.
    namespace = {"xc": xc, "df": titanic, "X": X, "y": y, "row": X.iloc[24]}
    namespace |= {"explainer": titanic_explainer, "model": titanic_explainer.model_}
    namespace |= {
        "why": titanic_explainer.explain(X.iloc[24]),
        "service": FastAPI(),
        "token": "t" * 32,
    }

    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            (tmp_path / "page.toml").write_text(code, encoding="utf-8")
            xc.Explainer.from_config("page.toml").fit(X, y)
        elif language == "sh":
            run_commands(code)


def run_commands(code):
    """Our own commands and curl. Lines that install are run by .ci/run."""
    port = None
    with ExitStack() as stack:
        for line in re.split(r"\n(?! )", code.replace("\\\n", " ")):
            program, *arguments = shlex.split(line, comments=True) or [""]
            if program == "curl" and shutil.which("curl"):
                arguments = [argument.replace(":8000", f":{port}") for argument in arguments]
                subprocess.run(["curl", "--fail", "--noproxy", "*", *arguments], check=True)
            elif program == "xai-causal" and arguments[0] != "serve":
                assert main(arguments) == 0, line
            elif (
                program == "xai-causal" and build_parser().parse_args(arguments).host == "127.0.0.1"
            ):
                command = [sys.executable, "-m", "xai_causal", *arguments, "--port", "0"]
                server = stack.enter_context(
                    subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
                )
                stack.callback(server.terminate)
                port = int(server.stderr.readline().rpartition(":")[2].strip("/\n"))
