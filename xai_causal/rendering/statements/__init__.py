"""Typed statements, with one module per subject. `base.py` says how to add a kind."""
