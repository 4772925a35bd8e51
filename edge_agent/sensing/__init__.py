"""Payload, reading, quality checks, fixed steps, sliding window."""
