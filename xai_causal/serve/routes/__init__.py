"""The routes. Each delegates to the `Explainer`, so that responses equal the results in Python."""
