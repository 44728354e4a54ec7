"""Splits, task streams, metrics and calibration."""
