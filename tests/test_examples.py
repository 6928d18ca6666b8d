import runpy
import sys

import pytest

from tests.conftest import EXAMPLES

EXPECTED_OUTPUT = {
    "titanic_reports.py": "Passenger 25",
    "wrap_pipeline.py": "Figures are",
    "lending.py": "What you can do",
    "compare_with_shap.py": "shap  direct  total",
    "review_model.py": "Unstable: called",
    "paper.py": "Fare",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert EXPECTED_OUTPUT[script.name] in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] in ([], ["output"])
