"""Hourly quantiles for two days ahead, of what the planner cannot change."""
