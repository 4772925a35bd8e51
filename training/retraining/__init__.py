"""Training again in service, and promoting what wins."""
