"""Invertible maps that carry a standard normal vector z to a posterior-like vector x.

Each `fit_*` function takes `ScoredPoints`, and returns its map and the points pulled back through
it, so that the next map is fitted to what is left.
"""
