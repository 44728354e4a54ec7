"""The networks, losses, memories and training loops that several methods share."""
