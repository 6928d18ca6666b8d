"""Pickled built-in models refer to `xai_causal.measure.builtin.encode`: keep it importable."""

from xai_causal.models.default_forest import encode as encode

__all__ = ["encode"]
