"""Fault detection and diagnosis. detection.py runs the checks, and response.py acts on what they find."""
