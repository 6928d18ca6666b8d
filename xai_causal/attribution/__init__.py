"""Feature attribution: interventional Shapley (SHAP) values and indirect effects."""
