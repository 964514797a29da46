"""General numerical methods."""
