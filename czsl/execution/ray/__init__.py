"""Runs on Ray Tune. Only here is Ray imported."""
