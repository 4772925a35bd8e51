"""The building's physics, and what is estimated and simulated with it."""
