"""Short-term passenger flow."""
