"""A recipe, the one loop that trains it, its result, its checkpoints and its saved model."""
