"""Measuring a model: error rates, whole attempts, and reports of them."""
