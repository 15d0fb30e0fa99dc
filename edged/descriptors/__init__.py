"""Numba kernels, and the recipes that combine them into feature vectors."""
