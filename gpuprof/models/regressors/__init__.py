"""Kernel regressions: fitting them, and predicting with plain tensors."""
