"""The ridership methods by name, and their reach. Apart, so that `--help` need not import numpy."""

from enum import StrEnum

MAX_DAYS_AHEAD = 14


class Method(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    FOREST = "forest"
    ARIMA = "arima"
    LAST_WEEK = "last-week"
