"""The supply-air and chilled-water set-points: hard limits, read-back, and when to leave them alone."""

import math
from collections.abc import Mapping, Sequence

from edge_agent.building.psychrometrics import dew_point
from edge_agent.control.measurements import fresh_values, humidity_ratios
from edge_agent.control.system import System
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.window import Window
from edge_agent.supervision.limits import ramped
from edge_agent.supervision.state import PlantControl
from edge_agent.supervision.zone_watch import MISMATCH_STEPS, ZoneWatch

TOO_DAMP_K = 2.5  # over the dew point limit
READ_BACK_STEPS = 3
READ_BACK_TOLERANCE_K = 0.6  # controllers commonly round to half a kelvin


def must_pause(watches: Mapping[str, ZoneWatch], alarms: Sequence[Alarm]) -> bool:
    """Warm air and water may be why a zone is too warm or damp, whatever the model says."""
    damp = any(
        dew_point(humidity_ratios(watch.measured)[1]) > watch.settings.limits.dew_point_c + TOO_DAMP_K
        for watch in watches.values()
        if watch.window["is_open"][-1]
    )
    return damp or any(alarm.kind is AlarmKind.TOO_WARM for alarm in alarms)


def limited_resets(
    system: System,
    wanted: Mapping[str, list[float]],
    last: Mapping[str, float],
    windows: Mapping[str, Window],
) -> dict[str, list[float]]:
    """Each within its range, rate and deadband. It moves from the last one sent, or from the read-back."""
    resets = {}
    for place, values in wanted.items():
        handler = system.air_handlers.get(place)
        settings = handler or system.chillers[place]
        span = handler.supply_range if handler else system.chillers[place].water_range
        if span and all(map(math.isfinite, values)):
            read_back = fresh_values(windows[place], READ_BACK_STEPS).get(system.reset_channel(place))
            resets[place] = ramped(
                values, last.get(place, read_back), span, settings.rate_k, settings.deadband_k
            )
    return resets


def in_force(state: PlantControl, grid: Window) -> Mapping[str, float]:
    """The set-points that were last sent, unless their command has expired."""
    return state.resets if 0 <= grid.end - state.resets_sent_at <= READ_BACK_STEPS * grid.step_s else {}


def count_disobeyed(
    system: System, sent: Mapping[str, float], before: Mapping[str, int], windows: Mapping[str, Window]
) -> dict[str, int]:
    """For how many steps each read-back has differed from its command. A lost one changes nothing."""
    counts = {}
    for place in (place for place in system.commanded_plant if place in sent):
        error, count = (
            abs(windows[place][system.reset_channel(place)][-1] - sent[place]),
            before.get(place, 0),
        )
        counts[place] = count if math.isnan(error) else count + 1 if error > READ_BACK_TOLERANCE_K else 0
    return counts


def read_back_alarms(system: System, disobeyed_steps: Mapping[str, int], now: int) -> list[Alarm]:
    seen = "the read-back of {} differs from the command"
    return [
        Alarm(
            AlarmKind.READBACK_MISMATCH,
            place,
            Severity.FAULT,
            now,
            seen.format(system.reset_channel(place)),
            "",
        )
        for place, steps in disobeyed_steps.items()
        if steps >= MISMATCH_STEPS
    ]
