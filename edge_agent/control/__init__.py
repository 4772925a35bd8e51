"""The zone model, planners, hard limits and modes."""
