"""The recipes that make gender and traits from streams' values."""
