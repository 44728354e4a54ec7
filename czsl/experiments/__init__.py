"""Which runs to make, and what they show."""
