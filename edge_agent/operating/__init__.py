"""The commands of an operator's ordinary day: events, explanations, a first config, backup and restore."""
