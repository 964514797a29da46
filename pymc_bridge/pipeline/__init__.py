"""From a model and a trace to what the core needs: a density, draws, and the constants that the priors lack."""
