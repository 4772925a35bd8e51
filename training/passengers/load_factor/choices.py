"""The load-factor methods by name. Apart from them, so that `--help` need not import numpy."""

from enum import StrEnum

CLASSES = 7


class Method(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    # The paper's method with other classes of load factor,
    EQUAL_FREQUENCY = "equal-frequency"
    PROPORTIONAL = "proportional"
    SPECTRAL = "spectral"
    # with other cuts of the attributes,
    ENTROPY = "entropy"
    CHIMERGE = "chimerge"
    HELLINGER = "hellinger"
    # and with another classifier.
    SVM = "svm"
    TREE = "tree"


class Days(StrEnum):
    ALL = "all"
    WORKING = "working"
    OFF = "off"
