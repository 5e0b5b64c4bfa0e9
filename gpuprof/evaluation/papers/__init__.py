"""The analyses of both papers, and their published figures."""
