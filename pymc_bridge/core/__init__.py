"""The estimator. It sees arrays and a log density, never a model."""
