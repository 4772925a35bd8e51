"""One simulated station, for the demo and the tests."""
