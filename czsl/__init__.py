"""Hyperparameter search for continual zero-shot learning. `docs/python.md` lists the public names."""

__version__ = "0.1.0"
