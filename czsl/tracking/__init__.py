"""Copies the stored results to MLflow. No other part of czsl imports MLflow."""
