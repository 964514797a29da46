"""Plots in matplotlib. Colours and fonts come from the active style, such as ArviZ's."""
