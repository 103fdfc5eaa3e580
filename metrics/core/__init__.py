"""Numerical kernels that two or more tasks share."""
