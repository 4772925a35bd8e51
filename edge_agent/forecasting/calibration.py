"""Scores that a forecaster earns in service, and the corrections that follow from them.

Forecasts at a few leads are kept until their measurements come. Those give, per target and lead,
the blend with the last reading that erred least, and the width at which a band holds 80 %.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.channels import AIR
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import interpolation
from edge_agent.forecasting.raw_forecast import RawForecast

FORMAT = 1
MAX_BYTES = 65_536
BLENDS = np.linspace(0, 1, 5)  # the model's share; 0 repeats the last reading
TAIL = 0.1
MEMORY_STEPS = 2_016  # a week of 5-minute steps
WIDTH_RATE = 0.01
MAX_LOG_WIDTH = 2.5
DEMOTE_BELOW, RESTORE_ABOVE = -0.10, -0.02

# Columns of `OnlineCalibrator.tallies`. The first are running mean errors, one for each of BLENDS.
ERRORS = slice(0, len(BLENDS))
COVERED, SEEN, LOW_WIDTH, HIGH_WIDTH, COLUMNS = range(len(BLENDS), len(BLENDS) + 5)
WIDTHS = slice(LOW_WIDTH, COLUMNS)


@cache
def scored_leads(step_s: int) -> Ints:
    """In steps. Keeping every lead would make the state seven times as large."""
    return np.unique(np.minimum([1, 3, 6, 12, 24], horizon_steps(step_s)))


@cache
def _to_every_lead(step_s: int) -> Floats:
    return interpolation(tuple(scored_leads(step_s)), tuple(range(1, horizon_steps(step_s) + 1)))


@dataclass(frozen=True, eq=False)
class OnlineCalibrator:
    """Held in single precision, as it is stored, so that a restart changes nothing."""

    model: str | None
    step_s: int
    targets: tuple[str, ...]
    tallies: Singles  # (targets, scored leads, COLUMNS)
    issued: Ints  # for each slot of `pending`, the step at which it was filled
    pending: Singles  # (targets, slots, 4): the last reading, the model's p50, the served p10 and p90
    demoted: bool = False

    @classmethod
    def fresh(cls, model: str | None, step_s: int, tallies: Mapping[str, Floats]) -> "OnlineCalibrator":
        slots = int(scored_leads(step_s).sum())
        pending = np.full((len(tallies), slots, 4), np.nan, np.float32)
        known = np.array(list(tallies.values()), np.float32)
        return cls(model, step_s, tuple(tallies), known, np.full(slots, -1), pending)

    def advance(self, raw: RawForecast) -> tuple[Floats, "OnlineCalibrator"]:
        """Score the forecasts that have come due, then correct the raw's bands."""
        step, leads = raw.issued_at // self.step_s, scored_leads(self.step_s)
        slots = np.cumsum(leads) - leads + step % leads
        due = np.where((self.issued[slots] == step - leads)[:, None], self.pending[:, slots], np.nan)
        scored = replace(self, tallies=_tally(self.tallies, due, raw.measured))
        stale = scored._skill() < (RESTORE_ABOVE if self.demoted else DEMOTE_BELOW)
        demoted = stale and self.model is not None and bool(raw.blended[0])
        bands = scored._correct(raw, demoted)
        issued, pending = self.issued.copy(), self.pending.copy()
        issued[slots] = step
        pending[:, slots, 0] = np.where(raw.scored, raw.last, np.nan)[:, None]
        pending[:, slots, 1] = raw.bands[:, leads - 1, 1]
        pending[:, slots, 2:] = bands[:, leads - 1, ::2]
        return bands, replace(scored, issued=issued, pending=pending, demoted=demoted)

    def _correct(self, raw: RawForecast, demoted: bool) -> Floats:
        spread, last, drafted = _to_every_lead(self.step_s), raw.last[:, None], raw.bands[..., 1]
        share = 0 if demoted else best_share(self.tallies[..., ERRORS].astype(float)) @ spread.T
        centre = np.where(raw.blended[:, None], last + share * (drafted - last), drafted)
        widths = np.abs(raw.bands[..., ::2] - drafted[..., None]) * np.exp(spread @ self.tallies[..., WIDTHS])
        return np.stack([centre - widths[..., 0], centre, centre + widths[..., 1]], axis=-1)

    def _skills(self) -> dict[str, float]:
        """The share of the last reading's error that the unblended model removes."""
        errors = self.tallies[..., ERRORS].sum(axis=1).tolist()
        return {
            name: 1 - row[-1] / row[0] for name, row in zip(self.targets, errors, strict=True) if row[0] > 0
        }

    def _skill(self) -> float:
        # The median, so that one stuck or replaced sensor does not demote the others' forecasts.
        air = sorted(skill for name, skill in self._skills().items() if name in AIR)
        return (air[len(air) // 2] + air[(len(air) - 1) // 2]) / 2 if air else 0.0

    def health(self) -> dict[str, float]:
        figures = {"skill": self._skill(), "demoted": float(self.demoted)}
        figures |= {f"skill_{name}": skill for name, skill in self._skills().items()}
        for name, tally in zip(self.targets, self.tallies.sum(axis=1), strict=True):
            if tally[SEEN] > 0:
                figures[f"coverage_{name}"] = float(tally[COVERED] / tally[SEEN])
        return figures

    def to_bytes(self) -> bytes:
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
            pending = pending.reshape(len(targets), len(issued), 4)
        except (zlib.error, TypeError, ValueError, ZeroDivisionError) as error:
            raise ValueError(f"live scores are damaged: {error}") from None
        return cls(model, step_s, tuple(targets), tallies, issued, pending, demoted)


def blend_errors(last: Floats, centre: Floats, measured: Floats) -> Floats:
    """The absolute error of each of BLENDS, along a new last axis."""
    return np.asarray(np.abs((last - measured)[..., None] + (centre - last)[..., None] * BLENDS))


def best_share(errors: Floats) -> Floats:
    """A soft minimum over BLENDS, so that the share drifts and never jumps.

    A week's errors are noisy, so where they are close the model is given the benefit of the doubt.
    """
    least = errors.min(axis=-1, keepdims=True)
    votes = np.exp((least - errors) / (0.01 * least + 1e-12) + 8 * BLENDS)
    return np.asarray((votes * BLENDS).sum(axis=-1) / votes.sum(axis=-1))


def _tally(tallies: Singles, due: Floats, measured: Floats) -> Singles:
    value = measured[:, None].astype(np.float32).astype(float)  # rounded as the forecasts were
    below, above = value < due[..., 2], value > due[..., 3]
    news = np.empty(tallies.shape)
    news[..., ERRORS] = blend_errors(due[..., 0], due[..., 1], value)
    news[..., COVERED], news[..., SEEN] = ~(below | above), 1
    news[..., :LOW_WIDTH] -= tallies[..., :LOW_WIDTH]
    news[..., :LOW_WIDTH] /= MEMORY_STEPS
    # Adaptive conformal inference: each side settles where it is missed a tenth of the time.
    news[..., LOW_WIDTH], news[..., HIGH_WIDTH] = WIDTH_RATE * (below - TAIL), WIDTH_RATE * (above - TAIL)
    updated = tallies + np.where(np.isfinite(news[..., :1]), news, 0)
    updated[..., WIDTHS] = updated[..., WIDTHS].clip(-MAX_LOG_WIDTH, MAX_LOG_WIDTH)
    return updated.astype(np.float32)
