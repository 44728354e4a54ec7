"""What is searched and what was found. Only here is Optuna imported."""
