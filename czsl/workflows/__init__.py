"""Which runs a search, a confirmation or `train` makes, and in what order."""
