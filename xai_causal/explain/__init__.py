"""The public `Explainer`, its results, and the wiring of its components."""
