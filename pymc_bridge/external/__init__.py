"""Bridge sampling for draws and a log posterior that do not come from PyMC."""
