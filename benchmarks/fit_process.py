"""Time `fit` and one explanation in this process, with the first xai_causal on the path.

Usage: python -P fit_process.py CASE_FILE. The file is a pickle of the model, X and y. The result is
printed as JSON. Only public names are used, so that the script also runs on earlier releases.
"""

import json
import pickle
import sys
import time
from pathlib import Path

from xai_causal import Explainer


def main() -> None:
    model, X, y = pickle.loads(Path(sys.argv[1]).read_bytes())
    start_time = time.process_time()
    explainer = Explainer(model).fit(X, y)
    fit_seconds = time.process_time() - start_time
    explainer.explain(X[:1]).to_text()
    explanation_seconds = time.process_time() - start_time
    edges = explainer.graph_.to_dict()["edges"]
    graph_seconds = time.process_time() - start_time
    status = Path("/proc/self/status").read_text()
    result = {
        "fit_seconds": fit_seconds,
        "explanation_seconds": explanation_seconds,
        "graph_seconds": graph_seconds,
        "peak_mebibytes": int(status.split("VmHWM:")[1].split()[0]) / 1024,
        "edges": [(edge["source"], edge["mark"], edge["target"]) for edge in edges],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
