"""Which devices a run uses, whether they can be trusted, and how much they hold."""
