"""The Python interface, and the objects that it returns. Every command is a few lines over it."""
