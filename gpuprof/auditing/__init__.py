"""What a corpus holds, what is wrong with it, and what to keep."""
