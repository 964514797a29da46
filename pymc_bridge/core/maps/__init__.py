"""Invertible maps that carry a standard normal vector z to a posterior-like vector x.

Each `fit_*` function takes a `Cloud`, and returns its map with the cloud as seen through
that map, so that the next map is fitted to what is left.
"""
