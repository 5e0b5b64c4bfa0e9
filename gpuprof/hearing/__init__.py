"""What a recording holds: speech or other sounds, flaws, and whose voices."""
