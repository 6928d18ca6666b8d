"""Interventional TreeSHAP kernels. Importing any module of this package loads numba."""
