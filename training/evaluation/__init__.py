"""Replay, backtests and HTML reports."""
