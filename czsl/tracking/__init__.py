"""What MLflow is told. Only here is MLflow imported."""
