"""The meter's peaks: those of the billing period so far, and what a higher one would cost.

A peak that is paid for already is free to reach again. So is one that the rest of the period is sure to
bring anyway, and shaving below that would only waste energy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.control import tariff
from edge_agent.control.mpc.baseline import Baseline
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.programme import Piece
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.schema import Strict

UNSTATED_PRICE_H = (
    60.0  # a kW over the rule's peak costs as much as this many kWh, where the tariff is silent
)
UNSTATED_MARGIN = 0.03
RECENT_DAYS = 14
SHAVED_SHARE = 0.95  # of a recent day's peak is left once the plan has worked on it
SCATTER = 0.025  # of a day's peak about its forecast, as a share; the plan's margin is about two of these
PLANT_SCATTER = 0.022  # the same without the other load, whose own is known from a two-day forecast
LEVELS = 1.04 ** np.arange(9)  # where the cost curve bends, as multiples of the lowest level


class Peaks(Strict):
    """Each has one entry for each demand charge."""

    period_start: int
    kw: tuple[float, ...]
    day: int = 0  # the local day on which `daily_kw` was read
    daily_kw: tuple[tuple[float, ...], ...] = ()  # the peaks of the last days


class PeakCharge(NamedTuple):
    stages: Flags  # where it is measured
    pieces: list[Piece]  # the peak's expected cost, as a convex function of it


def peaks_so_far(inputs: MpcInputs, last: Peaks | None, local_spans: Sequence[tuple[int, int]] = ()) -> Peaks:
    """The window may be shorter than the period, so what earlier cycles saw is kept.

    Peaks in a trial's `local_spans` do not count. Otherwise the plan would shave less than it will in
    full service, and the trial would overstate the saving of energy.
    """
    terms, window = inputs.system.meter.tariff, inputs.record.places[inputs.record.meter]

    def between(start: int, end: int) -> Floats:
        part = window.between(start, end)
        times, power_kw = part.times, part["power_kw"].copy()
        for first, after in local_spans:
            power_kw[(first <= times) & (times < after)] = np.nan
        return tariff.peaks(terms, inputs.calendar, part.start, part.step_s, power_kw)

    last = last if last and len(last.kw) == len(terms.demand or ()) else None
    start, now = tariff.billing_period(terms, inputs.calendar, window.end)[0], window.end
    day = int(inputs.calendar.local(np.array([now]))[0]) // DAY_S
    if last and last.day == day and last.period_start == start:
        return last.model_copy(
            update={"kw": tuple(np.maximum(between(max(start, now - DAY_S), now), last.kw).tolist())}
        )
    known = last.kw if last and last.period_start == start else 0.0
    daily = np.array([between(now - (back + 1) * DAY_S, now - back * DAY_S) for back in range(RECENT_DAYS)]).T
    return Peaks(
        period_start=start,
        kw=tuple(np.maximum(between(start, now), known).tolist()),
        day=day,
        daily_kw=tuple(tuple(row[row > 0].round(1).tolist()) for row in daily),
    )


def peak_charges(inputs: MpcInputs, peaks: Peaks, baseline: Baseline) -> list[PeakCharge]:
    horizon, terms = inputs.horizon, inputs.system.meter.tariff
    if terms.demand is None:
        free_kw = (1 - UNSTATED_MARGIN) * baseline.peak_kw
        pieces = [Piece(free_kw, free_kw), Piece(0, np.inf, UNSTATED_PRICE_H * horizon.mean_price)]
        return [PeakCharge(np.ones(horizon.cuts.size, bool), pieces)]
    end = tariff.billing_period(terms, inputs.calendar, int(horizon.times[0]))[1]
    days_left, charges = max((end - int(horizon.times[-1])) / DAY_S, 0), []
    for rates, paid_kw, daily_kw in zip(horizon.demand_rates, peaks.kw, peaks.daily_kw, strict=True):
        for in_period, free_kw, days in (
            (~horizon.in_next_period, paid_kw, days_left),
            (horizon.in_next_period, 0.0, 28),
        ):
            if (stages := in_period & (rates > 0)).any():
                scatter = _scatter(inputs, stages, max([paid_kw, *daily_kw]))
                pieces = _expected_cost(rates[stages].max(), free_kw, np.array(daily_kw), days, scatter)
                charges.append(PeakCharge(stages, pieces))
    return charges


def _scatter(inputs: MpcInputs, stages: Flags, peak_kw: float) -> float:
    """How uncertain a peak in these stages is, as a share. It is taken where the other load is highest."""
    ahead = inputs.disturbances
    if ahead.other_sigma_kw is None or peak_kw <= 0:
        return SCATTER
    sigma_kw = ahead.other_sigma_kw[stages][ahead.other_kw[stages].argmax()]
    return float(np.hypot(PLANT_SCATTER, sigma_kw / peak_kw))


def _expected_cost(
    per_kw: float, paid_kw: float, daily_kw: Floats, days_left: float, scatter: float
) -> list[Piece]:
    """One more kW at the planned level p costs the charge times the chance that p is the period's peak:

    P(p comes true above the peak so far) · P(a day stays under p) ^ days left
    """
    if not daily_kw.size:
        return [Piece(paid_kw, paid_kw), Piece(0, np.inf, per_kw)]
    levels = max(paid_kw, 0.8 * daily_kw.max()) * LEVELS

    def chance_above(kw: Floats | float) -> Floats:
        scatters = (levels[1:] + levels[:-1]) / 2 / np.maximum(kw, 1e-6) / scatter - 1 / scatter
        return np.asarray(0.5 + 0.5 * np.tanh(0.85 * (scatters - 2)))

    chances = chance_above(paid_kw) * chance_above(SHAVED_SHARE * daily_kw[:, None]).mean(axis=0) ** days_left
    rising = (
        Piece(0, width, per_kw * chance) for width, chance in zip(np.diff(levels), chances, strict=True)
    )
    return [Piece(levels[0], levels[0]), *rising, Piece(0, np.inf, per_kw)]
