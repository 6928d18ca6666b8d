"""The HTTP API. docs/http.md describes it."""

from importlib.util import find_spec

from xai_causal.errors import XaiCausalError

if not (find_spec("fastapi") and find_spec("uvicorn")):
    raise XaiCausalError("The HTTP API needs the extra 'serve': pip install 'xai-causal[serve]'")

from xai_causal.serve.app import create_app

__all__ = ["create_app"]
