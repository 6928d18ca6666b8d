"""Global explanations over many rows: the overview and the fairness audit."""
