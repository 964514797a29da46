"""The bridge equation, its error, and the estimators that are built on it."""
