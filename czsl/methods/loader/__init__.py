"""Loads a method by its name, and records which code produced a result."""
