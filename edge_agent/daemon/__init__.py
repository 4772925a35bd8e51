"""The running agent: the clock, the threads, and the wiring between the cycle and the links."""
