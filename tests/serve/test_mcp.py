import asyncio
import json
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from mcp import Client, StdioServerParameters

import xai_causal as xc
from tests.conftest import EXAMPLES
from xai_causal.cli import main
from xai_causal.explain.stable_ranges import convert_ranges_to_records

MODEL_SOURCE = """
import atexit, os
import numpy as np

print("printed at import")
if __name__ == "noisy_model":
    atexit.register(print, "printed at exit")

def predict(rows):
    print("printed by Python")
    os.write(1, b"printed to the descriptor")
    if (rows.income == 666).any():
        raise ValueError(f"secret rows: {rows.to_dict()}")
    margin = (rows.income.to_numpy(float) - 38 - 3 * rows.debts.to_numpy(float)) / 5
    scores = np.exp(np.column_stack([-margin, 0 * margin, margin]).clip(-30, 30))
    return scores / scores.sum(axis=1, keepdims=True)
"""
ROW = {"income": 41.5, "debts": 3}
COMMAND = ["-m", "xai_causal", "mcp", "saved.xai", "--model", "noisy_model:predict"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mcp")
    (directory / "noisy_model.py").write_text(MODEL_SOURCE)
    return directory


@pytest.fixture(scope="module")
def explainer(directory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(50, 10, 80).round(1), "debts": rng.integers(0, 9, 80)})
    model = runpy.run_path(directory / "noisy_model.py")["predict"]
    options = {"classes": ["low", "medium", "high"], "pairs": 20, "discovery": {"bootstrap": 0}}
    explainer = xc.Explainer(model, **options).fit(X)
    explainer.save(directory / "saved.xai")
    return explainer


def parse_rounded_json(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 9))


def test_a_client_gets_the_answers_of_python_and_no_model_error(explainer, directory):
    recourse = [change.to_dict() for change in explainer.recourse(ROW, to="high")]
    ranges = convert_ranges_to_records(explainer.find_stable_ranges(ROW))
    queries = [
        ("explain", {}, explainer.explain(ROW).to_dict()),
        ("explain", {"versus": "high"}, explainer.explain(ROW, versus="high").to_dict()),
        ("what_if", {"changes": {"debts": 0}}, explainer.what_if(ROW, {"debts": 0}).to_dict()),
        ("without", {"facts": ["debts"]}, explainer.evaluate_without(ROW, ["debts"]).to_dict()),
        ("stable_ranges", {}, {"result": ranges}),
        ("recourse", {"to": "high"}, {"result": recourse}),
    ]
    invalid_requests = [
        ("explain", {"row": ROW | {"income": 666}}, "The model failed on this row."),
        ("stable_ranges", {"row": ROW | {"income": 666}}, "The model failed on this row."),
        ("explain", {"row": ROW | {"debts": "many"}}, "Column 'debts' needs a number, not 'many'."),
        ("what_if", {"row": ROW}, "changes: Field required."),
        ("explian", {}, "Unknown tool 'explian'. Did you mean 'explain'?"),
        ("explain", {"row": {"a": "x" * 2**21}}, "arguments must have at most 2,097,152 bytes"),
    ]
    server = StdioServerParameters(
        command=sys.executable,
        args=COMMAND,
        cwd=directory,
        env={"PYTHONPATH": str(EXAMPLES.parent)},
    )

    async def check_session():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} >= {name for name, _, _ in queries}
            for name, arguments, expected_message in invalid_requests:
                result = await client.call_tool(name, arguments)
                assert result.is_error
                assert result.content[0].text.startswith(expected_message)
                assert "secret" not in result.model_dump_json()
            for name, arguments, expected in queries:
                result = await client.call_tool(name, {"row": ROW} | arguments)
                assert parse_rounded_json(result.structured_content) == parse_rounded_json(expected)
            result = await client.call_tool("explain", {"row": ROW, "style": "brief"})
            assert result.content[0].text == explainer.explain(ROW).to_text(style="brief")

    assert recourse
    # Playwright, once another test has started it, keeps an event loop running in this thread.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, check_session()).result()


def test_stdout_holds_only_the_protocol(explainer, directory, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parent))
    client_info = {"name": "test", "version": "1"}
    handshake = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info}
    call = {"name": "explain", "arguments": {"row": ROW}}
    messages = [
        {"id": 1, "method": "initialize", "params": handshake},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    log_path = directory / "stderr.txt"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        log_path.open("w") as log,
        subprocess.Popen([sys.executable, *COMMAND], cwd=directory, stderr=log, **pipes) as server,
    ):
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            if "id" in message:
                response = json.loads(server.stdout.readline())
        server.stdin.close()
        assert server.stdout.read() == ""
    assert server.returncode == 0
    assert response["result"]["structuredContent"]["prediction"] == "low"
    for source in ("at import", "by Python", "to the descriptor", "at exit"):
        assert f"printed {source}" in log_path.read_text()


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert main(["mcp", "saved.xai", "--model", "model.joblib"]) == 1
    assert "xai-causal[mcp]" in capsys.readouterr().err
