"""Comparisons, sweeps and experiments: their spec, plan, runs and statistics."""
