"""Runs a module over a corpus: workers, devices, resume and the cache."""
