"""What is kept on disk: the local store, the outbox and the models."""
