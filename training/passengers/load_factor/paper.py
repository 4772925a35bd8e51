"""Discretise, then vote (Zhang et al.), with each of the parts that the paper swaps for comparison."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict
from training.passengers.load_factor import cuts
from training.passengers.load_factor.cacc import cacc_cuts
from training.passengers.load_factor.choices import Method
from training.passengers.load_factor.class_values import CLASS_VALUES, PUBLISHED
from training.passengers.load_factor.forest import Forest
from training.passengers.load_factor.trains import CLOCKS, type_keys

CLASSES_BY = {
    Method.EQUAL_FREQUENCY: cuts.equal_frequency_classes,
    Method.PROPORTIONAL: cuts.proportional_classes,
    Method.SPECTRAL: cuts.spectral_classes,
}
CUTS_BY = {
    Method.ENTROPY: cuts.entropy_cuts,
    Method.CHIMERGE: cuts.chimerge_cuts,
    Method.HELLINGER: cuts.hellinger_cuts,
}
MAX_SVM_TRAINS = 5_000


class Coding(Strict):
    """How attributes become codes: 0 for an empty cell or a new type, and from 1 for the rest."""

    types: list[str] | None
    cuts: dict[str, list[float]]

    def codes(self, trains: pd.DataFrame) -> Ints:
        columns = (
            [] if self.types is None else [pd.Index(self.types).get_indexer(pd.Index(type_keys(trains))) + 1]
        )
        for name, points in self.cuts.items():
            values = rounded(trains, name)
            columns.append(np.where(np.isnan(values), 0, np.searchsorted(points, values) + 1))
        return np.column_stack(columns).astype(np.int64)


class Svm(Strict):
    """Kept as its training rows, since scikit-learn can store a fitted one only by pickle."""

    codes: list[list[int]]
    labels: list[int]

    def votes(self, codes: Ints, classes: int) -> Floats:
        chosen = np.full(len(codes), self.labels[0])
        if len(set(self.labels)) > 1:
            encoder = OneHotEncoder(handle_unknown="ignore").fit(self.codes)
            chosen = SVC().fit(encoder.transform(self.codes), self.labels).predict(encoder.transform(codes))
        return np.take(np.eye(classes), chosen, axis=0)


@dataclass(frozen=True)
class Vote:
    label: Ints  # the class with a majority or, without one, the median of the votes
    share: Floats  # of the trees that chose it

    @property
    def abstained(self) -> NDArray[np.bool_]:
        return self.share <= 0.5


class Published(Strict):
    class_cuts: list[float]
    class_values: dict[str, list[float]]  # by each way of choosing them
    coding: Coding
    classifier: Forest | Svm

    @classmethod
    def fit(cls, trains: pd.DataFrame, loads: Floats, method: Method, classes: int) -> Self:
        class_cuts = CLASSES_BY.get(method, cuts.spectral_cacc_classes)(loads, classes)
        labels = np.searchsorted(class_cuts, loads).astype(np.int64)
        coding = _coding(trains, labels, method)
        codes, members = (
            coding.codes(trains),
            [loads[labels == label] for label in range(len(class_cuts) + 1)],
        )
        every = -(-len(codes) // MAX_SVM_TRAINS)
        return cls(
            class_cuts=class_cuts.tolist(),
            class_values={name: [value(group) for group in members] for name, value in CLASS_VALUES.items()},
            coding=coding,
            classifier=Svm(codes=codes[::every].tolist(), labels=labels[::every].tolist())
            if method is Method.SVM
            else Forest.grow(codes, labels, single=method is Method.TREE),
        )

    def vote(self, trains: pd.DataFrame) -> Vote:
        shares = self.classifier.votes(self.coding.codes(trains), len(self.class_cuts) + 1)
        label = (shares.cumsum(axis=1) >= 0.5).argmax(axis=1)  # a majority is always the median too
        return Vote(label, shares[np.arange(len(label)), label])

    def value(self, vote: Vote, chosen_by: str = PUBLISHED) -> Floats:
        return np.asarray(np.take(self.class_values[chosen_by], vote.label), float)


def rounded(trains: pd.DataFrame, name: str) -> Floats:
    """An attribute as the paper takes it, with times in whole hours."""
    values: Floats = trains[name].to_numpy(float)
    if name in CLOCKS:
        return np.asarray(np.floor(values + 0.5) % 24)
    return np.floor(values / 60 + 0.5) if name == "duration_min" else values


def _coding(trains: pd.DataFrame, labels: Ints, method: Method) -> Coding:
    cut, points = CUTS_BY.get(method, cacc_cuts), {}
    for name in trains.columns.drop("type", errors="ignore"):
        known = ~np.isnan(values := rounded(trains, name))
        points[name] = cut(values[known], labels[known]).tolist() if known.any() else []
    return Coding(types=sorted(set(type_keys(trains))) if "type" in trains else None, cuts=points)
