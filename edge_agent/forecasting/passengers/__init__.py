"""Passenger flow, and the passengers that the operator expects."""
