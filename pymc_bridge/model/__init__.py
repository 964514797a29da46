"""Everything that knows PyMC. It never imports the core."""
