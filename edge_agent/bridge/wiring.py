"""How the controllers' points meet the station: which places they belong to, and on which topics.

The daemon knows nothing of BACnet or Modbus. It gets a sensor entry for each topic on which the bridge
publishes readings, and an inhibit entry for each contact. Both programs derive them here from one config.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edge_agent.bridge.points import INHIBIT, SETPOINT, Point, Role
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.control.settings import ControlSettings
from edge_agent.core.channels import AIR, METERS, OUTDOOR, READ_BACK
from edge_agent.sensing.settings import ChannelSource, InhibitSettings, SensorSettings

MAX_DEFAULT_POLL_S = 5
POLLS_A_STEP, SAMPLES_A_STEP = 4, 10  # by default, at least
MISSED_POLLS = 3  # after which a contact is unknown
WH_A_KWH = 1_000
_TEMPERATURES = ("heating_setpoint", "cooling_setpoint")
# By the kind of place
WRITTEN = {
    "zone": (*READ_BACK, SETPOINT),
    "air handler": ("ventilation", "supply_setpoint"),
    "chiller": ("chilled_water_setpoint",),
    "meter": (),
    "weather": (),
}
_OF_ZONES_ONLY = (*AIR, *_TEMPERATURES, SETPOINT, INHIBIT, "passengers", "occupancy")


@dataclass(frozen=True)
class Wiring:
    """One controller, with its defaults filled in."""

    settings: ControllerSettings
    poll_s: float
    sample_s: float
    readings: Mapping[str, Sequence[Point]]  # by topic; those of one topic have one place
    contacts: Mapping[str, Point]  # by topic

    @property
    def contact_max_age_s(self) -> float:
        return MISSED_POLLS * (self.poll_s + self.settings.timeout_s)

    def sensor_entries(self) -> Iterator[tuple[str, SensorSettings]]:
        """Each with its place."""
        for topic, points in self.readings.items():
            channels = {name: _source(point, name) for point in points for name in channels_of(point)}
            yield points[0].place, SensorSettings(topic=topic, time="time", channels=channels)

    def inhibit_entries(self) -> Iterator[tuple[str, InhibitSettings]]:
        for topic, point in self.contacts.items():
            yield point.place, InhibitSettings(topic=topic, max_age_s=self.contact_max_age_s)


def channels_of(point: Point) -> tuple[str, ...]:
    return _TEMPERATURES if point.channel == SETPOINT else (point.channel,)


def total_key(channel: str) -> str:
    """In a payload. A meter's total goes in Wh, so that the place where it wraps is a whole number."""
    return f"{channel.removesuffix('_kw')}_wh" if channel in METERS else f"{channel}_total"


def _source(point: Point, channel: str) -> ChannelSource:
    if not point.is_total:
        return ChannelSource(path=channel)
    keys, is_meter = point.keys, channel in METERS
    raw_step = abs(keys.scale) * point.gain_and_shift(keys.unit)[0] * (WH_A_KWH if is_meter else 1)
    wraps_at = max(round(keys.wraps_at * raw_step), 2) if keys.wraps_at else None
    return ChannelSource(
        path=total_key(channel), total=True, unit="Wh" if is_meter else None, wraps_at=wraps_at
    )


def wire(controllers: Sequence[ControllerSettings], station: str, step_s: int) -> list[Wiring]:
    read = {
        (point.place, channel)
        for controller in controllers
        for point in controller.having(Role.READ)
        for channel in channels_of(point)
    }
    return [_wiring(controller, station, step_s, read) for controller in controllers]


def _wiring(controller: ControllerSettings, station: str, step_s: int, read: set[tuple[str, str]]) -> Wiring:
    # A BACnet object's present value is what is in force, so it is its own read-back. A register is not.
    read_back = [
        replace(point, role=Role.READ)
        for point in controller.having(Role.WRITE)
        if controller.protocol == "bacnet" and (point.place, channels_of(point)[0]) not in read
    ]
    readings, contacts, seen = defaultdict(list), {}, Counter[tuple[str, str]]()
    for point in [*controller.having(Role.READ), *read_back, *controller.having(Role.CONTACT)]:
        # A second point of one channel is a source of its own, so that the daemon can compare the two.
        seen.update((point.place, channel) for channel in channels_of(point))
        count = max(seen[point.place, channel] for channel in channels_of(point))
        source = controller.label + (f"/{count}" if count > 1 else "")
        if point.role == Role.CONTACT:
            contacts[f"stations/{station}/{point.place}/inhibit/{source}"] = point
        else:
            readings[f"stations/{station}/{point.place}/readings/{source}"].append(point)
    poll_s = controller.poll_s or min(MAX_DEFAULT_POLL_S, step_s / POLLS_A_STEP)
    sample_s = controller.sample_s or step_s / SAMPLES_A_STEP
    return Wiring(controller, poll_s, sample_s, dict(readings), contacts)


def check_places(
    controllers: Sequence[ControllerSettings], kinds: Mapping[str, str], zones: Mapping[str, ControlSettings]
) -> None:
    """`kinds` says what each place is, in the words of WRITTEN. Raises ValueError."""
    for label, count in Counter(controller.label for controller in controllers).items():
        if count > 1:
            raise ValueError(f"{count} controllers are called {label}; merge them, or give each a name")
    for controller in controllers:
        for point in (point for point in controller.points if point.place):
            if fault := _misplaced(point, kinds, zones):
                raise ValueError(f"controller {controller.label}: {point.name}: {fault}")
    _check_overlaps(controllers)


def _misplaced(point: Point, kinds: Mapping[str, str], zones: Mapping[str, ControlSettings]) -> str | None:
    kind = kinds.get(point.place)
    if kind is None:
        return f"there is no place {point.place!r}; use one of {', '.join(itertools.islice(kinds, 20))}"
    if point.role == Role.WRITE and point.channel not in WRITTEN[kind]:
        return f"this {kind} takes {', '.join(WRITTEN[kind]) or 'no commands'}"
    if kind == "weather" and point.channel not in (*OUTDOOR, "irradiance"):
        return f"the weather has {', '.join(OUTDOOR)} and irradiance"
    if kind != "zone" and point.channel in _OF_ZONES_ONLY:
        return f"only a zone has {point.channel}; name the zones that this {kind} serves"
    if point.channel == SETPOINT and not zones[point.place].plant.single_setpoint:
        return (
            f"set zones.{point.place}.plant.single_setpoint = true, so that it is planned for one set-point"
        )
    return None


def _check_overlaps(controllers: Sequence[ControllerSettings]) -> None:
    """Nothing is written for two purposes, and nothing that is written is taken for a sensor."""
    users: dict[tuple[str, str, int], list[Point]] = defaultdict(list)
    for controller in controllers:
        device = controller.device_label
        for point in [*controller.points, *controller.enables]:
            for number in range(point.number, point.number + point.width):
                users[device, point.kind, number].append(point)
    for (device, _, _), points in users.items():
        written = next((point for point in points if point.role not in (Role.READ, Role.CONTACT)), None)
        for other in points:
            if written is None or other is written:
                continue
            is_read_back = other.role == Role.READ and {*channels_of(other)} & {*channels_of(written)}
            if not is_read_back:
                raise ValueError(
                    f"controller {device}: {written} and {other} overlap; check address and type"
                )
