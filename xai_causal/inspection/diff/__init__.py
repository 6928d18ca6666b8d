"""Differences in score: between two versions of a row, and between two models."""
