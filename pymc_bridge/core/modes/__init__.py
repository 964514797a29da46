"""Several modes: those that symmetry implies, those that chains visited, and those that none did."""
