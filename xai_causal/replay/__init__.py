"""Recompute stored explanations, and compare the answers; see docs/records.md."""
