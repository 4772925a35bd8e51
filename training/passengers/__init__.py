"""Short-term flow, daily ridership and train load factor."""
