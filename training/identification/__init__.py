"""Fitting the building's model to its history."""
