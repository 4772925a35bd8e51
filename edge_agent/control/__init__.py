"""What an engineer states of a system, and its planners: the optimiser and the rule."""
