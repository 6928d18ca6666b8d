"""Compare the attributions of an `Explainer` with the SHAP values of the shap library."""
