"""Joins the building model's simulation of the coming set-points with a forecast that knows nothing of them.

The simulation s knows what the plant will be told. The statistical forecast f knows the sensor's habits. With
x the last reading, the median at a lead of k steps is

    p50(k) = x + w · [s(k) − x,  f(k) − x,  s(0) − x,  s(k/2) − s(k),  s(5k/4) − s(k),  miss,  bias]

The fourth and fifth terms allow for plant that is slower or quicker than the model. `miss` is the present
reading less what the simulation of three steps ago gave for it. `bias` is the simulation's running mean error
from this half hour of the day, since a model errs in the same way at each opening and closing.

The weights w of each target and lead are learnt in service, by least absolute error with a memory of about
MEMORY_STEPS, and are drawn toward a prior. The band has the shape of the statistical forecast's, scaled to
the median's own mean error. Each side is then stretched until it is missed a tenth of the time, as in
calibration.py.
"""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import CHANNELS
from edge_agent.forecasting.calibration import (
    MAX_LOG_WIDTH,
    MEMORY_STEPS,
    TAIL,
    scored_leads,
    to_every_lead,
)
from edge_agent.forecasting.forecast import EDGES, P50
from edge_agent.forecasting.lookback import interpolation

FORMAT = 2
MAX_BYTES = 32 * 2**20  # about 1,400 zones
TERMS, SIMULATED = 7, 0  # their count, and the place of s(k) − x
PACES = (0.5, 1.25)  # s is also read at these multiples of the lead
# The statistical forecast was trained under the plant's own control, so there it starts with more weight.
PRIOR_WEIGHTS = {True: (0.85, 0.15), False: (0.3, 0.7)}  # by whether it is commanded; the others are 0
PRIOR_STEPS = 50  # the prior counts for this many forecasts
SIDE_PER_ERROR, UNSCALED_STEPS = 1.5, 12  # the statistical band's own width counts for this many forecasts
WIDTH_RATE = 0.02
BIAS_SPAN_S = 1_800
BIAS_KEPT = 0.7  # of a half hour's bias, after the next day's errors
MAX_BIAS_STEP = 4.0  # usual errors

# Columns of `Combiner.tallies`: fading sums, the logarithm of each side's stretch, and the biases.
SEEN, COVERED, ERROR, PERSISTENCE_ERROR, SIDES = range(5)
MOMENTS = slice(5, 5 + TERMS * (TERMS + 1))  # Σ term · [terms, the prior's error] / |error|
SUMS, WIDTHS = slice(MOMENTS.stop), slice(MOMENTS.stop, MOMENTS.stop + 2)
BIASES = slice(WIDTHS.stop, WIDTHS.stop + DAY_S // BIAS_SPAN_S)
# Columns of `Combiner.pending`. The terms and the band that was served are differences from LAST.
PENDING_TERMS, SERVED, SIDE, LAST = slice(TERMS), slice(TERMS, TERMS + 3), TERMS + 3, TERMS + 4


class Target(NamedTuple):
    place: str
    channel: str
    commanded: bool  # by the config; what was learnt in one mode does not hold in the other


class Candidates(NamedTuple):
    """One target's two forecasts, and what was measured."""

    simulated: Floats  # (1 + leads,), from the step that just ended
    statistical: Floats  # (leads, 3)
    measured: float  # in the step that just ended, or NaN
    last: float  # the latest reading, which may be a little older


@dataclass(frozen=True, eq=False)
class Combiner:
    """Of one system. It is held in single precision, as it is stored, so that a restart changes nothing."""

    step_s: int
    targets: tuple[Target, ...]
    tallies: Singles  # (targets, scored leads, columns)
    issued: Ints  # (slots,): a ring for each scored lead, as in `OnlineCalibrator`
    pending: Singles  # (targets, slots, columns)

    @classmethod
    def resumed(cls, earlier: "Combiner | None", step_s: int, targets: tuple[Target, ...]) -> "Combiner":
        """With what `earlier` has learnt of these targets."""
        if earlier and (earlier.step_s, earlier.targets) == (step_s, targets):
            return earlier
        leads = scored_leads(step_s)
        tallies = np.zeros((len(targets), len(leads), BIASES.stop), np.float32)
        if earlier and earlier.step_s == step_s:
            for target in set(targets) & set(earlier.targets):
                tallies[targets.index(target)] = earlier.tallies[earlier.targets.index(target)]
        pending = np.full((len(targets), leads.sum(), LAST + 1), np.nan, np.float32)
        return cls(step_s, targets, tallies, np.full(leads.sum(), -1), pending)

    def advance(
        self, issued_at: int, candidates: Mapping[Target, Candidates]
    ) -> tuple[dict[Target, Floats], "Combiner"]:
        """Score the forecasts that have come due. Returns each candidate's bands, and the next state."""
        if not candidates:
            return {}, self
        rows = np.array([self.targets.index(target) for target in candidates])
        simulated, statistical, measured, last = map(np.array, zip(*candidates.values(), strict=True))
        prior = np.zeros((len(rows), 1, TERMS))
        prior[:, 0, :2] = [PRIOR_WEIGHTS[target.commanded] for target in candidates]
        step, leads = issued_at // self.step_s, scored_leads(self.step_s)
        slots = np.cumsum(leads) - leads + step % leads
        due = np.where(
            (self.issued[slots] == step - leads)[:, None], self.pending[rows[:, None], slots], np.nan
        )
        tallies = self.tallies.copy()
        tallies[rows, :, : WIDTHS.stop] = _updated(
            tallies[rows, :, : WIDTHS.stop].astype(float), due, measured, prior
        )
        then = rows[:, None], np.arange(len(leads)), _bias_column(issued_at - leads * self.step_s)
        tallies[then] = _updated_bias(tallies[then], tallies[rows], due, measured, self.step_s)

        learnt, spread = tallies[rows].astype(float), to_every_lead(self.step_s)
        earlier = due[:, min(1, len(leads) - 1)]  # of three steps ago
        miss = or_zero(measured - earlier[:, LAST] - earlier[:, SIMULATED])
        terms = _terms(
            simulated, statistical[..., P50], last, miss, learnt[..., _bias_column(issued_at)] @ spread.T
        )
        median = (terms * (spread @ _weights(learnt, prior))).sum(axis=-1)
        sides = np.abs(statistical[..., EDGES] - statistical[..., P50, None])
        side = sides.mean(axis=-1, keepdims=True) + 1e-9
        scale = (SIDE_PER_ERROR * spread @ learnt[..., [ERROR]] + UNSCALED_STEPS * side) / (
            spread @ learnt[..., [SIDES]] + UNSCALED_STEPS * side
        )
        sides *= scale * np.exp(spread @ learnt[..., WIDTHS])
        changes = np.stack([median - sides[..., 0], median, median + sides[..., 1]], axis=-1)

        issued, pending = self.issued.copy(), self.pending.copy()
        issued[slots], pending[:, slots] = step, np.nan
        pending[rows[:, None], slots, :LAST] = np.concatenate([terms, changes, side], axis=-1)[:, leads - 1]
        pending[rows[:, None], slots, LAST] = last[:, None]
        bands = {
            target: band.clip(CHANNELS[target.channel].low, CHANNELS[target.channel].high)
            for target, band in zip(candidates, changes + last[:, None, None], strict=True)
        }
        return bands, replace(self, tallies=tallies, issued=issued, pending=pending)

    def health(self, place: str, channels: Collection[str]) -> dict[str, float]:
        """The fields of the `health` measurement that come from here."""
        figures = {}
        for target, tally in zip(self.targets, self.tallies.sum(axis=1).tolist(), strict=True):
            if target.place == place and target.channel in channels and tally[PERSISTENCE_ERROR] > 0:
                figures[f"skill_{target.channel}"] = 1 - tally[ERROR] / tally[PERSISTENCE_ERROR]
                figures[f"coverage_{target.channel}"] = tally[COVERED] / tally[SEEN]
        return figures

    def to_bytes(self) -> bytes:
        """A line of JSON and then the three arrays. They hardly compress, so zlib only adds its checksum."""
        header = json.dumps([FORMAT, self.step_s, self.targets]).encode()
        arrays = self.issued.astype("<i8"), self.tallies.astype("<f4"), self.pending.astype("<f4")
        return zlib.compress(b"".join([header, b"\n", *(array.tobytes() for array in arrays)]), 0)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Combiner":
        """Raises ValueError if the data is damaged or of another format."""
        try:
            reader = zlib.decompressobj()
            header, _, body = reader.decompress(data, MAX_BYTES).partition(b"\n")
            version, step_s, targets = json.loads(header)
            if version != FORMAT or not reader.eof:
                raise ValueError("cut short, or of another format")
            blank = cls.resumed(None, step_s, tuple(Target(*each) for each in targets))
            issued = np.frombuffer(body, "<i8", blank.issued.size)
            tallies, pending = np.split(
                np.frombuffer(body, "<f4", offset=issued.nbytes), [blank.tallies.size]
            )
            tallies, pending = tallies.reshape(blank.tallies.shape), pending.reshape(blank.pending.shape)
        except (zlib.error, TypeError, ValueError, ZeroDivisionError) as error:
            raise ValueError(f"the combiner's state is damaged: {error}") from None
        return replace(blank, issued=issued, tallies=tallies, pending=pending)


def _terms(simulated: Floats, statistical: Floats, last: Floats, miss: Floats, bias: Floats) -> Floats:
    """Shaped (targets, leads, TERMS)."""
    steps, ahead, last = tuple(range(simulated.shape[1])), simulated[:, 1:], last[:, None]
    paced = (simulated @ interpolation(steps, tuple(pace * k for k in steps[1:])).T for pace in PACES)
    changes = ahead - last, statistical - last, simulated[:, :1] - last
    terms = *changes, *(each - ahead for each in paced), miss[:, None], bias
    return np.stack(np.broadcast_arrays(*terms), axis=-1)


def _bias_column(issued_at: Ints | int) -> Ints:
    return np.asarray(BIASES.start + issued_at % DAY_S // BIAS_SPAN_S)


def _updated_bias(bias: Singles, tallies: Singles, due: Floats, measured: Floats, step_s: int) -> Floats:
    """Shaped (targets, scored leads). One large error, as at an override, moves it only a little."""
    limit = MAX_BIAS_STEP * _usual_error(tallies.astype(float))[..., 0]
    innovation = or_zero(measured[:, None] - due[..., LAST] - due[..., SIMULATED] - bias).clip(-limit, limit)
    return np.asarray(bias + (1 - BIAS_KEPT ** min(step_s / BIAS_SPAN_S, 1)) * innovation)


def _usual_error(tallies: Floats) -> Floats:
    """Shaped (targets, scored leads, 1), and never 0."""
    return np.asarray(tallies[..., ERROR, None] / np.maximum(tallies[..., SEEN, None], 1) + 1e-3)


def _weights(tallies: Floats, prior: Floats) -> Floats:
    """The w that minimises Σ error² / |error as served| + PRIOR_STEPS · usual error · ‖w − prior‖²."""
    moments = tallies[..., MOMENTS].reshape(*tallies.shape[:2], TERMS, TERMS + 1)
    ridge = PRIOR_STEPS * _usual_error(tallies)[..., None] * np.eye(TERMS)
    return np.asarray(prior + np.linalg.solve(moments[..., :TERMS] + ridge, moments[..., TERMS:])[..., 0])


def _updated(tallies: Floats, due: Floats, measured: Floats, prior: Floats) -> Floats:
    """`due` has a row of `pending` for each target and scored lead. Where it is NaN, nothing changes."""
    change, terms = measured[:, None] - due[..., LAST], due[..., PENDING_TERMS]
    low, median, high = np.moveaxis(due[..., SERVED], -1, 0)
    missed, error = np.stack([change < low, change > high], axis=-1), np.abs(change - median)
    weighted = terms / np.maximum(error[..., None], _usual_error(tallies) / 2)
    others = np.concatenate([terms, (change - (terms * prior).sum(axis=-1))[..., None]], axis=-1)
    moments = (weighted[..., None] * others[..., None, :]).reshape(*error.shape, -1)
    counts = np.stack(
        [np.ones(error.shape), ~missed.any(axis=-1), error, np.abs(change), due[..., SIDE]], axis=-1
    )
    sums = tallies[..., SUMS] * (1 - 1 / MEMORY_STEPS) + np.concatenate([counts, moments], axis=-1)
    widths = (tallies[..., WIDTHS] + WIDTH_RATE * (missed - TAIL)).clip(-MAX_LOG_WIDTH, MAX_LOG_WIDTH)
    return np.where(np.isfinite(error)[..., None], np.concatenate([sums, widths], axis=-1), tallies)
