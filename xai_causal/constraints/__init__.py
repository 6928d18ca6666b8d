"""Integrity constraints: relations that nearly every row satisfies, and counterfactuals keep."""
