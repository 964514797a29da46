"""Sums a model's discrete variables out of its log density."""
