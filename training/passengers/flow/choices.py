"""The flow methods by name. Apart from them, so that `--help` need not import numpy."""

from enum import StrEnum


class Method(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    KNN = "knn"
    ARIMA = "arima"
    PERSISTENCE = "persistence"
