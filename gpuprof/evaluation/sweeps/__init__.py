"""Many experiments, ranked."""
