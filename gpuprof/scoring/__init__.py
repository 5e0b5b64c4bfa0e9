"""The table of predictions, and what is computed and said from it."""
