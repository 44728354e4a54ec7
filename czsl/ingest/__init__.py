"""Reads users' files, tables, images and texts, and writes a dataset."""
