"""Files in, one validated Dataset out."""
