"""Fitting proposals to a posterior, and choosing among them."""
