"""Changes of variables: to remove bounds, and to straighten funnels."""
