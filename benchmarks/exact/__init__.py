"""The mathematics behind the exact values. NumPy and SciPy only, so it shares no mistake with what it measures."""
