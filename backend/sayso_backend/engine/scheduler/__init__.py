"""Who computes next, and what is resident meanwhile."""
