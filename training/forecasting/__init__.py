"""Training, calibrating and promoting a zone's models."""
