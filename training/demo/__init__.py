"""A simulated station behind an embedded broker."""
