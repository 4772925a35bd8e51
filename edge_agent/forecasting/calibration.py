"""Online calibration: a forecaster is scored in service, and its next forecasts are corrected.

Forecasts at a few leads wait until their measurement y comes. Each target and lead then updates:

Errors  For each share b in BLENDS, the running mean of |last + b · (p50 − last) − y|. The median that
        is served takes the share that has erred least, so b = 0 repeats the last reading.
Widths  Each side of the band is stretched by exp(w), where w ← w + 0.01 · (missed − 0.1), and `missed`
        is 1 if y fell beyond that side. This is adaptive conformal inference: a side settles where it is
        missed a tenth of the time.
Skill   1 − error(b = 1) / error(b = 0). A model whose skill is too low is demoted to the last reading.

The corrections for the other leads are interpolated.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.channels import AIR
from edge_agent.forecasting.forecast import EDGES, P50, horizon_steps
from edge_agent.forecasting.lookback import interpolation
from edge_agent.forecasting.raw_forecast import RawForecast

FORMAT = 1
MAX_BYTES = 65_536
BLENDS = np.linspace(0, 1, 5)  # the model's share b
LAST_READING, MODEL = 0, -1  # the two ends of BLENDS
TAIL = 0.1  # how often each side of a band should be missed
MEMORY_STEPS = 2_016  # of the running means: a week of 5-minute steps
WIDTH_RATE = 0.01
MAX_LOG_WIDTH = 2.5
DEMOTE_BELOW, RESTORE_ABOVE = -0.10, -0.02  # skill

# Columns of `OnlineCalibrator.tallies`. COVERED / SEEN is the share of measurements that the band held.
ERRORS = slice(0, len(BLENDS))
COVERED, SEEN, LOW_WIDTH, HIGH_WIDTH, COLUMNS = range(len(BLENDS), len(BLENDS) + 5)
RUNNING_MEANS, WIDTHS = slice(0, LOW_WIDTH), slice(LOW_WIDTH, COLUMNS)

# Columns of `OnlineCalibrator.pending`.
LAST, RAW_P50, SERVED_P10, SERVED_P90, PENDING_COLUMNS = range(5)


@cache
def scored_leads(step_s: int) -> Ints:
    """In steps. Keeping every lead would make the state seven times as large."""
    return np.array(sorted({min(lead, horizon_steps(step_s)) for lead in (1, 3, 6, 12, 24)}))


@cache
def to_every_lead(step_s: int) -> Floats:
    """Shaped (leads, scored leads)."""
    return interpolation(tuple(scored_leads(step_s)), tuple(range(1, horizon_steps(step_s) + 1)))


@dataclass(frozen=True, eq=False)
class OnlineCalibrator:
    """Held in single precision, as it is stored, so that a restart changes nothing.

    A scored lead of k steps has k forecasts under way, so it owns a ring of k slots in `pending`.
    """

    model: str | None  # the version of the bundle that earned the scores
    step_s: int
    targets: tuple[str, ...]
    tallies: Singles  # (targets, scored leads, COLUMNS)
    issued: Ints  # (slots,): the step since 1970 at which each slot was filled
    pending: Singles  # (targets, slots, PENDING_COLUMNS)
    demoted: bool = False

    @classmethod
    def fresh(cls, model: str | None, step_s: int, tallies: Mapping[str, Floats]) -> "OnlineCalibrator":
        """With these starting tallies for each target, and no forecast under way."""
        slots = int(scored_leads(step_s).sum())
        pending = np.full((len(tallies), slots, PENDING_COLUMNS), np.nan, np.float32)
        known = np.array(list(tallies.values()), np.float32)
        return cls(model, step_s, tuple(tallies), known, np.full(slots, -1), pending)

    def advance(self, raw: RawForecast) -> tuple[Floats, "OnlineCalibrator"]:
        """Score the forecasts that have come due. Returns the corrected bands and the next state."""
        step, leads = raw.issued_at // self.step_s, scored_leads(self.step_s)
        ring_starts = np.cumsum(leads) - leads
        slots = ring_starts + step % leads
        is_due = self.issued[slots] == step - leads  # after an outage a slot holds an older forecast
        due = np.where(is_due[:, None], self.pending[:, slots], np.nan)
        scored = replace(self, tallies=_updated_tallies(self.tallies, due, raw.measured))

        unskilled = scored._skill() < (RESTORE_ABOVE if self.demoted else DEMOTE_BELOW)
        demoted = unskilled and self.model is not None and bool(raw.blended[0])
        bands = scored._corrected(raw, demoted)

        issued, pending = self.issued.copy(), self.pending.copy()
        issued[slots] = step
        pending[:, slots, LAST] = np.where(raw.scored, raw.last, np.nan)[:, None]
        pending[:, slots, RAW_P50] = raw.bands[:, leads - 1, P50]
        pending[:, slots, SERVED_P10:] = bands[:, leads - 1, EDGES]
        return bands, replace(scored, issued=issued, pending=pending, demoted=demoted)

    def _corrected(self, raw: RawForecast, demoted: bool) -> Floats:
        """Shaped (targets, leads, 3)."""
        spread, last, raw_median = to_every_lead(self.step_s), raw.last[:, None], raw.bands[..., P50]
        share = 0 if demoted else best_share(self.tallies[..., ERRORS].astype(float)) @ spread.T
        median = np.where(raw.blended[:, None], last + share * (raw_median - last), raw_median)
        stretch = np.exp(spread @ self.tallies[..., WIDTHS])
        widths = np.abs(raw.bands[..., EDGES] - raw_median[..., None]) * stretch
        return np.stack([median - widths[..., 0], median, median + widths[..., 1]], axis=-1)

    def _skills(self) -> dict[str, float]:
        """The share of the last reading's error that the unblended model removes."""
        summed_over_leads = self.tallies[..., ERRORS].sum(axis=1).tolist()
        return {
            name: 1 - errors[MODEL] / errors[LAST_READING]
            for name, errors in zip(self.targets, summed_over_leads, strict=True)
            if errors[LAST_READING] > 0
        }

    def _skill(self) -> float:
        # The median, so that one stuck or replaced sensor does not demote the others' forecasts.
        air = sorted(skill for name, skill in self._skills().items() if name in AIR)
        return (air[len(air) // 2] + air[(len(air) - 1) // 2]) / 2 if air else 0.0

    def health(self) -> dict[str, float]:
        """The fields of the `health` measurement that come from here."""
        figures = {"skill": self._skill(), "demoted": float(self.demoted)}
        figures |= {f"skill_{name}": skill for name, skill in self._skills().items()}
        for name, tally in zip(self.targets, self.tallies.sum(axis=1), strict=True):
            if tally[SEEN] > 0:
                figures[f"coverage_{name}"] = float(tally[COVERED] / tally[SEEN])
        return figures

    def to_bytes(self) -> bytes:
        """A line of JSON and then the three arrays, compressed."""
        header = json.dumps([FORMAT, self.model, self.step_s, self.targets, self.demoted]).encode()
        arrays = self.issued.astype("<i8"), self.tallies.astype("<f4"), self.pending.astype("<f4")
        return zlib.compress(b"".join([header, b"\n", *(array.tobytes() for array in arrays)]), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "OnlineCalibrator":
        """Raises ValueError if the data is damaged or of another format."""
        try:
            reader = zlib.decompressobj()
            header, _, body = reader.decompress(data, MAX_BYTES).partition(b"\n")
            version, model, step_s, targets, demoted = json.loads(header)
            if version != FORMAT or not reader.eof:
                raise ValueError("cut short, or of another format")
            leads = scored_leads(step_s)
            issued = np.frombuffer(body, "<i8", leads.sum())
            rest = np.frombuffer(body, "<f4", offset=issued.nbytes)
            tallies, pending = np.split(rest, [len(targets) * len(leads) * COLUMNS])
            tallies = tallies.reshape(len(targets), len(leads), COLUMNS)
            pending = pending.reshape(len(targets), len(issued), PENDING_COLUMNS)
        except (zlib.error, TypeError, ValueError, ZeroDivisionError) as error:
            raise ValueError(f"the calibrator's state is damaged: {error}") from None
        return cls(model, step_s, tuple(targets), tallies, issued, pending, demoted)


def blend_errors(last: Floats, median: Floats, measured: Floats) -> Floats:
    """|last + b · (median − last) − measured| for each b in BLENDS, along a new last axis."""
    return np.asarray(np.abs((last - measured)[..., None] + (median - last)[..., None] * BLENDS))


def best_share(errors: Floats) -> Floats:
    """A soft minimum over the last axis, so that the share drifts and never jumps.

    It is the mean of BLENDS with the weights exp(8b − excess), where `excess` is the percentage by
    which b's error exceeds the smallest. A week's errors are noisy, so the term 8b gives close calls
    to the model.
    """
    smallest = errors.min(axis=-1, keepdims=True)
    excess_percent = (errors - smallest) / (0.01 * smallest + 1e-12)
    weights = np.exp(8 * BLENDS - excess_percent)
    return np.asarray((weights * BLENDS).sum(axis=-1) / weights.sum(axis=-1))


def _updated_tallies(tallies: Singles, due: Floats, measured: Floats) -> Singles:
    """`due` has a row of `pending` for each target and scored lead. Where it is NaN, nothing changes."""
    value = measured[:, None].astype(np.float32).astype(float)  # rounded as the forecasts were
    below, above = value < due[..., SERVED_P10], value > due[..., SERVED_P90]
    change = np.empty(tallies.shape)
    change[..., ERRORS] = blend_errors(due[..., LAST], due[..., RAW_P50], value)
    change[..., COVERED], change[..., SEEN] = ~(below | above), 1
    change[..., RUNNING_MEANS] = (change[..., RUNNING_MEANS] - tallies[..., RUNNING_MEANS]) / MEMORY_STEPS
    change[..., LOW_WIDTH] = WIDTH_RATE * (below - TAIL)
    change[..., HIGH_WIDTH] = WIDTH_RATE * (above - TAIL)
    was_scored = np.isfinite(change[..., LAST_READING, None])
    updated = tallies + np.where(was_scored, change, 0)
    updated[..., WIDTHS] = updated[..., WIDTHS].clip(-MAX_LOG_WIDTH, MAX_LOG_WIDTH)
    return updated.astype(np.float32)
