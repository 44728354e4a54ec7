"""What every method relies on: being found by name, being told from an edited one, and keeping state and logs."""
