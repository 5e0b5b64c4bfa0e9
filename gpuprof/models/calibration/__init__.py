"""From scores for held-out speakers to probabilities, estimates and intervals."""
