"""Where a run happens: in this process, or on Ray. Only here is Ray imported."""
