"""The paper's ways to cut load factors into classes, and attributes into intervals."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import chdtri
from sklearn.cluster import SpectralClustering
from sklearn.tree import DecisionTreeClassifier

from edge_agent.core.arrays import Floats, Ints
from training.passengers.load_factor.cacc import cacc_cuts, class_counts

MAX_CLUSTERED = 500  # spectral clustering takes cubic time, and evenly spaced ranks keep the shape
NEIGHBOURHOOD = 0.1
MAX_MERGED = 200
FEWEST_IN_INTERVAL = 30  # as Yang and Webb set it for weighted proportional intervals


def spectral_labels(loads: Floats, classes: int) -> Ints:
    """The affinity is scaled to each train's neighbours: a fixed width spends its clusters on the tail."""
    ranks = np.linspace(0, len(loads) - 1, min(len(loads), MAX_CLUSTERED)).round().astype(int)
    sample = np.sort(loads)[ranks]
    if len(np.unique(sample)) <= classes:
        labels = np.unique(sample, return_inverse=True)[1]
    else:
        gaps = np.abs(sample[:, None] - sample)
        reach = np.quantile(gaps, NEIGHBOURHOOD, axis=1) + sample.std() / 100
        affinity = np.exp(-(gaps**2) / np.outer(reach, reach)) + 1e-6  # a faint link keeps the graph whole
        with warnings.catch_warnings(record=True):
            labels = SpectralClustering(classes, affinity="precomputed", random_state=0).fit_predict(affinity)
    return np.asarray(labels[np.searchsorted((sample[:-1] + sample[1:]) / 2, loads)], np.int64)


def spectral_cacc_classes(loads: Floats, classes: int) -> Floats:
    return cacc_cuts(loads, spectral_labels(loads, classes))


def spectral_classes(loads: Floats, classes: int) -> Floats:
    """A cut wherever the cluster changes."""
    midpoints, counts = class_counts(loads, spectral_labels(loads, classes))
    return np.asarray(midpoints[np.diff(counts.argmax(axis=1)) != 0])


def equal_frequency_classes(loads: Floats, classes: int) -> Floats:
    cuts = np.unique(np.quantile(loads, np.arange(1, classes) / classes, method="lower"))
    return np.asarray(cuts[cuts < loads.max()])


def proportional_classes(loads: Floats, _: int) -> Floats:
    """WPKID: t intervals of t + 30 trains each."""
    intervals = (np.sqrt(FEWEST_IN_INTERVAL**2 + 4 * len(loads)) - FEWEST_IN_INTERVAL) / 2
    return equal_frequency_classes(loads, max(int(intervals), 2))


def entropy_cuts(values: Floats, labels: Ints) -> Floats:
    """The splits of greatest information gain, into as many intervals as classes."""
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=max(len(np.unique(labels)), 2))
    nodes = tree.fit(values[:, None], labels).tree_
    return np.asarray(np.sort(nodes.threshold[nodes.feature >= 0]))


def chimerge_cuts(values: Floats, labels: Ints) -> Floats:
    """Merge neighbours until all differ at the 5 % level."""

    def chi_square(counts: Floats) -> Floats:
        pairs = np.stack([counts[:-1], counts[1:]])
        expected = pairs.sum(2, keepdims=True) * pairs.sum(0) / pairs.sum((0, 2))[:, None]
        return np.asarray(((pairs - expected) ** 2 / np.where(expected, expected, 1)).sum((0, 2)))

    limit = chdtri(max(len(np.unique(labels)) - 1, 1), 0.05)
    return _merged(values, labels, chi_square, lambda differences: differences.min() > limit)


def hellinger_cuts(values: Floats, labels: Ints) -> Floats:
    """Merge the neighbours that diverge most equally from the whole, to as many intervals as classes."""

    def difference(counts: Floats) -> Floats:
        whole, shares = counts.sum(0) / counts.sum(), counts / counts.sum(1, keepdims=True)
        return np.asarray(np.abs(np.diff(np.linalg.norm(np.sqrt(shares) - np.sqrt(whole), axis=1))))

    classes = len(np.unique(labels))
    return _merged(values, labels, difference, lambda differences: len(differences) < classes)


def _merged(
    values: Floats, labels: Ints, differ: Callable[[Floats], Floats], enough: Callable[[Floats], bool]
) -> Floats:
    cuts, counts = class_counts(values, labels)
    starts = np.arange(0, len(counts), -(-len(counts) // MAX_MERGED))
    cuts, counts = cuts[starts[1:] - 1], np.add.reduceat(counts, starts)
    while cuts.size and not enough(differences := differ(counts)):
        least = differences.argmin()
        counts[least + 1] += counts[least]
        cuts, counts = np.delete(cuts, least), np.delete(counts, least, axis=0)
    return cuts
