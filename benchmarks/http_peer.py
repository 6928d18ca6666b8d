"""The peer of the HTTP API: a bare FastAPI endpoint around shap's `TreeExplainer`.

`python -m benchmarks.http_peer FILE MODE` serves the classifier and the background rows in FILE.
The mode "interventional" gives the Shapley values of the probability, as we do. The mode
"path-dependent" is shap's default, and gives those of the log-odds without a background.
"""

import sys
import warnings
from typing import Any

import joblib
import pandas as pd
import shap
import uvicorn
from fastapi import FastAPI

from xai_causal.cli.commands.serve import bind_socket


def create_peer_app(model: Any, background: pd.DataFrame, *, is_interventional: bool) -> FastAPI:
    if is_interventional:
        explainer = shap.TreeExplainer(model, background, model_output="probability")
    else:
        explainer = shap.TreeExplainer(model)
    app = FastAPI()

    @app.post("/explain")
    async def explain_row(body: dict[str, dict[str, float]]) -> dict[str, Any]:
        row = pd.DataFrame([body["row"]])
        values = explainer.shap_values(row, check_additivity=False)[0]
        return {
            "score": float(model.predict_proba(row)[0, 1]),
            "values": dict(zip(row.columns, values.tolist(), strict=True)),
        }

    return app


def main() -> None:
    warnings.simplefilter("ignore")  # shap warns on every call, which would fill the stderr pipe
    model, background = joblib.load(sys.argv[1])
    app = create_peer_app(model, background, is_interventional=sys.argv[2] == "interventional")
    with bind_socket("127.0.0.1", 0) as listener:
        listener.listen()
        port = listener.getsockname()[1]
        print(f"Serving on http://127.0.0.1:{port}/", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    main()
