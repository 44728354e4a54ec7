"""Saves and restores a learner's state as tensors and plain values."""
