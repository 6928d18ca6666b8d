"""Counterfactuals: what-if queries, algorithmic recourse and imputation of unknown features.

A row is represented by its encoded values: one float per feature, which is a number or a level
code, and NaN where missing.
"""
