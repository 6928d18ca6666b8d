"""Column kinds, feature groups, binning, and the validation and casting of new rows."""
