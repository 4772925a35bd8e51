"""The general network that every fit starts from, and the simulated rooms that it learned on."""
