"""The daemon's fault checks, run over a history: for a report, and to keep faults out of training."""
