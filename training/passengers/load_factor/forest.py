"""A forest of unpruned C4.5 trees over attributes that are already cut into intervals.

A node has a branch for each value of its attribute. All trees grow together, a level at a time,
which keeps the work in numpy.
"""

from typing import Self

import numpy as np
from scipy.special import xlogy

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict

TREES = 101
LEAF = -1
NOTHING = 1e-9


class Forest(Strict):
    """Nodes are numbered from the roots, a level at a time."""

    trees: int
    width: int  # above every attribute's highest code
    attribute: list[int]  # that each node tests
    majority: list[int]  # each node's commonest class
    branches: list[int]  # parent · width + code, for each node after the roots; in rising order

    @classmethod
    def grow(cls, codes: Ints, labels: Ints, *, single: bool = False) -> Self:
        """With `single`, one tree on every row and attribute, without chance."""
        rng, (count, attributes), width = np.random.default_rng(0), codes.shape, int(codes.max()) + 2
        trees, drawn = (1, attributes) if single else (TREES, int(np.ceil(np.sqrt(attributes))))
        rows = np.arange(count) if single else rng.integers(count, size=trees * count)
        node, level, classes = np.repeat(np.arange(trees), count), trees, int(labels.max()) + 1
        tested: list[int] = []
        majority: list[int] = []
        branches: list[int] = []
        while level:
            tally = np.bincount(node * classes + labels[rows], minlength=level * classes).reshape(level, -1)
            mixed = (tally.max(axis=1) < tally.sum(axis=1))[node]
            rows, node = rows[mixed], node[mixed]
            best = _best_attributes(*gains(codes[rows], labels[rows], node, level), drawn, rng)
            rows, node = rows[best[node] != LEAF], node[best[node] != LEAF]
            keys, node = np.unique(node * width + codes[rows, best[node]], return_inverse=True)
            branches += (keys + len(tested) * width).tolist()
            tested += best.tolist()
            majority += tally.argmax(axis=1).tolist()
            level = len(keys)
        return cls(trees=trees, width=width, attribute=tested, majority=majority, branches=branches)

    def votes(self, codes: Ints, classes: int) -> Floats:
        """The share of trees for each class. A tree with no branch for a value answers from that node."""
        attribute, branches = np.array(self.attribute), np.array([*self.branches, np.iinfo(np.int64).max])
        codes, rows = np.minimum(codes, self.width - 1), np.arange(len(codes))[:, None]
        node = np.tile(np.arange(self.trees), (len(codes), 1))
        for _ in range(codes.shape[1]):
            wanted = node * self.width + codes[rows, attribute[node]]
            place = np.searchsorted(branches, wanted)
            node = np.where(branches[place] == wanted, self.trees + place, node)
        chosen = np.array(self.majority)[node]
        return np.stack([(chosen == label).mean(axis=1) for label in range(classes)], axis=1)


def gains(codes: Ints, labels: Ints, node: Ints, nodes: int) -> tuple[Floats, Floats]:
    """Information gain and split information, times the node's size, for each node and attribute."""
    classes = int(labels.max(initial=0)) + 1

    def n_log_n(groups: Ints) -> Floats:
        """Summed over the groups of rows in each node."""
        span = int(groups.max(initial=0)) + 1
        keys, sizes = np.unique(node * span + groups, return_counts=True)
        return np.asarray(np.bincount(keys // span, xlogy(sizes, sizes), nodes), float)

    whole = n_log_n(np.zeros_like(labels))
    split = np.stack([whole - n_log_n(column) for column in codes.T], axis=1)
    joint = np.stack([whole - n_log_n(column * classes + labels) for column in codes.T], axis=1)
    return (whole - n_log_n(labels))[:, None] + split - joint, split


def _best_attributes(gain: Floats, split: Floats, drawn: int, rng: np.random.Generator) -> Ints:
    """Of a few that can split the node, the best gain ratio among those with at least the mean gain."""
    usable = split > NOTHING
    offered = usable & ((rng.random(gain.shape) - usable).argsort(axis=1).argsort(axis=1) < drawn)
    mean = (gain * offered).sum(axis=1, keepdims=True) / np.maximum(offered.sum(axis=1, keepdims=True), 1)
    ratio = np.where(offered & (gain >= mean - NOTHING), gain / np.maximum(split, NOTHING), -1)
    return np.where(usable.any(axis=1), ratio.argmax(axis=1), LEAF)
