"""An operator's events: the timetable, the record, the command, MQTT, and what control makes of them."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.control.events import Event
from edge_agent.control.schedule import Timetable
from edge_agent.control.settings import ControlSettings
from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso, local_text
from edge_agent.operating.when import span
from edge_agent.storage.events import MAX_PENDING, EventBook, EventError, read_events
from tests.daemon.test_systems import NOON, last, rig_with_model, step
from tests.daemons import COMMAND, EVENTS, PLAN, STATUS, Agent, edge_agent, write_config
from tests.offline import START, Rig

HOUR = 3_600
AIR = {"temperature": 22, "co2": 500}
DAYTIME = 'mode = "active"\nhours.daily = ["06:00-22:00"]'  # so, in UTC, it is closed at START
BY_MQTT = {"timezone": "UTC", "zone": DAYTIME, "mqtt": "accept_events = true"}


def event(start, end, name="a", **change):
    return Event(id=name, start=start, end=end, added_at=min(start, START), added_by="test", **change)


def sent(rig, reading=AIR):
    rig.step(reading)
    return rig.commands[-1]["setpoints"] and tuple(rig.commands[-1]["setpoints"].values())


def status(rig):
    return json.loads(rig.published[STATUS])


SPANS = st.lists(
    st.tuples(st.integers(0, 48), st.integers(1, 20), st.sampled_from(["open", "closed"])), max_size=4
)


@given(SPANS, st.sampled_from([1, 3, 5]))
def test_a_zone_is_open_by_its_latest_event_or_else_by_its_hours(spans, length_h):
    by_hour = np.array([6 <= hour % 24 < 22 for hour in range(80)])
    for first, hours, state in spans:
        by_hour[first : first + hours] = state == "open"
    events = tuple(event(START + a * HOUR, START + (a + n) * HOUR, hours=state) for a, n, state in spans)
    timetable = Timetable(ControlSettings(hours={"daily": ["06:00-22:00"]}), Calendar(), events=events)
    found = timetable.is_open(START + HOUR * np.arange(70), length_h * HOUR)
    assert found.tolist() == [by_hour[hour : hour + length_h].any() for hour in range(70)]


@given(st.floats(5, 40), st.floats(0, 10), st.booleans())
def test_no_event_takes_a_band_past_the_hard_limits(low, width, is_hold):
    settings = ControlSettings(limits={"heating_range": [15, 21], "cooling_range": [24, 30]})
    change = {"hold": low} if is_hold else {"band": (low, min(low + width, 40))}
    timetable = Timetable(settings, Calendar(), events=(event(START, START + HOUR, **change),))
    [(heating, cooling)] = timetable.schedule(np.array([START]), 300).band
    assert 15 <= heating <= 21 and 24 <= cooling <= 30


def test_an_opening_is_foreseen_survives_a_restart_and_ends_by_itself(tmp_path):
    rig = Rig(tmp_path, **BY_MQTT)
    rig.send(
        {"start": iso(START + 5_400), "end": iso(START + 2 * HOUR), "hours": "open", "band": [20, 24]}, EVENTS
    )
    assert sent(rig) == (12, 32, 0)
    ahead = {each["time"]: each for each in json.loads(rig.published[PLAN])["setpoints"]}
    assert ahead[iso(START + HOUR)]["heating_setpoint"] == 20
    rig.restart()
    commands = {5 * (index + 2): sent(rig) for index in range(25)}
    assert (commands[90], commands[115], commands[125]) == ((20, 24, 0.2), (20, 24, 0.2), (12, 32, 0))
    assert status(rig)["events"] == []
    assert [each.added_by for each in read_events(tmp_path / "state/events.json")] == ["MQTT"]


def test_a_closure_outranks_expected_passengers_but_not_people_or_foul_air(tmp_path):
    rows = "".join(f"{iso(START + hour * HOUR)},hall,5000\n" for hour in range(6))
    (tmp_path / "expected.csv").write_text(f"time,zone,passengers\n{rows}")
    zone = 'mode = "active"\nexpected_passengers = "expected.csv"'
    rig = Rig(tmp_path, **BY_MQTT | {"zone": zone})
    rig.send({"end": iso(START + 9 * HOUR), "hours": "closed"}, EVENTS)
    assert [sent(rig) for _ in range(2)][-1] == (12, 32, 0)
    assert [sent(rig, AIR | {"occupancy": 80}) for _ in range(8)][-1][:2] == (18, 26)
    assert sent(rig, AIR | {"co2": 1_300})[2] == 1


@pytest.mark.parametrize("hours", ["open", "closed"])
def test_a_hold_keeps_the_rate_limit_and_raises_no_alarm_while_the_plant_catches_up(tmp_path, hours):
    rig = Rig(tmp_path, **BY_MQTT | {"zone": 'mode = "active"'})
    cool = AIR | {"temperature": 19}
    sent(rig, cool)
    rig.send({"end": iso(START + HOUR), "hold": 22, "hours": hours}, EVENTS)
    heating, cooling, _ = zip(*(sent(rig, cool) for _ in range(5)), strict=True)
    assert (heating[-1], cooling[-1]) == (21.5, 22.5)
    assert hours == "closed" or heating[:3] == (19, 20, 21)
    assert not rig.reports["hall"].status.alarms


def test_the_optimiser_sees_an_event_coming_and_a_release_takes_shared_plant_along(tmp_path):
    rig = rig_with_model(tmp_path)
    rig.tick()
    book = EventBook(rig.config)
    book.add(event(NOON + 2 * HOUR, NOON + 5 * HOUR, zones=("hall",), band=(19, 21)))
    for _ in range(6):
        step(rig)
    assert last(rig, "hall", "plan")["planner"] == "optimiser"
    hall, deck = (last(rig, zone, "plan")["setpoints"][1] for zone in ("hall", "deck"))
    assert hall["time"] == iso(NOON + 2 * HOUR - 900)
    assert hall["cooling_setpoint"] < deck["cooling_setpoint"] - 1
    book.add(event(NOON, NOON + 5 * HOUR, "filters", zones=("deck",), release=True))
    rig.tick()
    released = {place for place in ("hall", "deck", "main", "cold") if not last(rig, place)["setpoints"]}
    assert (released, last(rig, "main")["reason"]) == ({"deck", "main", "cold"}, "released by event filters")


def test_a_message_that_comes_again_changes_nothing(tmp_path):
    rig, message = Rig(tmp_path, **BY_MQTT), {"id": "late", "end": "2026-07-13 03:00", "hours": "open"}
    for retain in (False, False, True):
        rig.send(message, EVENTS, retain)
        rig.step()
    rig.send(message | {"end": "2026-07-13 04:00"}, EVENTS)
    assert [each["end"] for each in status(rig)["events"]] == [iso(START + 4 * HOUR)]
    for each in ({"cancel": "late"}, {"cancel": "late"}):
        rig.send(each, EVENTS)
    rig.send(message, EVENTS, retain=True)
    assert (status(rig)["events"], rig.station_alarms) == ([], [])
    assert len(read_events(tmp_path / "state/events.json")) == 2


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"open", "not JSON"),
        (b"[" * 60_000, "not JSON"),
        ({"hours": "open"}, "end: is missing"),
        ({"end": "soon", "hours": "open"}, "cannot read the time"),
        ({"end": "2026-07-12 10:00", "start": "2026-07-12 09:00", "hours": "open"}, "which is past"),
        ({"end": "2062-07-13 10:00", "hours": "open"}, "over 366 days"),
        ({"end": "2026-07-13 10:00"}, "changes nothing"),
        ({"end": "2026-07-13 10:00", "hours": "open", "zones": ["hal"]}, "use one of hall"),
        ({"end": "2026-07-13 10:00", "band": [8, 20]}, "nearest band that they allow is 12 to 20"),
        ({"end": "2026-07-13 04:00", "band": [20, 24]}, "closed all that time"),
        ({"cancel": "nothing"}, "no pending event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_acknowledged_and_named_in_the_status(tmp_path, message, cause):
    rig = Rig(tmp_path, **BY_MQTT)
    assert rig.send(message, EVENTS)
    assert (cause in status(rig)["alarms"][0], status(rig)["events"]) == (True, [])


def test_messages_are_ignored_unless_the_config_accepts_them(tmp_path):
    rig = Rig(tmp_path, extra='[[zones.hall.sensors]]\ntopic = "#"')
    rig.send({"end": iso(START + HOUR), "release": True}, EVENTS)
    assert not (tmp_path / "state/events.json").exists()


def test_a_damaged_record_raises_an_alarm_and_is_not_overwritten(tmp_path):
    rig = Rig(tmp_path, **BY_MQTT)
    rig.send({"end": iso(START + HOUR), "hours": "open"}, EVENTS)
    (record := tmp_path / "state/events.json").write_text("{")
    rig.send({"end": iso(START + HOUR), "release": True}, EVENTS)
    assert (sent(rig), record.read_text()) == ((18, 26, 0.2), "{")
    assert "is damaged" in rig.station_alarms[0]


def test_pending_events_have_a_limit(tmp_path):
    book = EventBook(Rig(tmp_path).config)
    events = [
        event(START, START + HOUR, f"e{each}", hours="open").model_dump() for each in range(MAX_PENDING)
    ]
    book.path.write_text(json.dumps({"format": 1, "events": events}))
    with pytest.raises(EventError, match="pending already"):
        book.add(event(START, START + HOUR, hours="open"))


@pytest.mark.parametrize(
    ("now", "start", "end", "length", "wanted"),
    [
        ("07-13 15:00", "22:00", "01:30", None, "07-13 22:00 to 07-14 01:30"),
        ("07-14 00:30", "22:00", "01:30", None, "07-13 22:00 to 07-14 01:30"),
        ("07-13 23:00", "1:00", "4 am", None, "07-14 01:00 to 07-14 04:00"),
        ("07-13 23:00", None, "24:00", None, "07-13 23:00 to 07-14 00:00"),
        ("07-13 23:00", None, None, "2h 30m", "07-13 23:00 to 07-14 01:30"),
        ("07-13 23:00", "tomorrow 6:00", "09:00", None, "07-14 06:00 to 07-14 09:00"),
        ("07-13 23:00", "2026-10-24", "25.10.2026", None, "10-24 00:00 to 10-26 00:00"),
        ("10-24 20:00", "22:00", "05:00", None, "10-24 22:00 to 10-25 05:00"),
    ],
)
def test_spans_as_they_are_typed(now, start, end, length, wanted):
    seconds = int(datetime.fromisoformat(f"2026-{now}").replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp())
    found = span(start, end, length, "Europe/Berlin", seconds)
    assert " to ".join(local_text(each, "Europe/Berlin", "%m-%d %H:%M") for each in found) == wanted


@pytest.mark.parametrize(
    ("end", "length", "cause"),
    [(None, None, "--until or --for"), (None, "90", "90min"), ("01/02/2027 10:00", None, "could be first")],
)
def test_a_span_that_is_unclear_is_refused(end, length, cause):
    with pytest.raises(UserError, match=cause):
        span(None, end, length, "UTC", START)


def test_the_command_and_a_message_reach_a_running_daemon(tmp_path, mosquitto, peer):
    zone = 'mode = "active"\nlimits.stale_steps = 100'
    config = write_config(tmp_path, mosquitto, zone=zone, mqtt="accept_events = true")
    with Agent(config):
        peer.next(COMMAND, lambda each: each["setpoints"], lambda: peer.publish("sensors/hall", AIR))
        added = edge_agent("event", "add", "--config", config, "--release", "--for", "2h", "--id", "filters")
        assert "every zone left to the plant's own control" in added.stdout
        assert peer.next(COMMAND, lambda each: not each["setpoints"])["reason"] == "released by event filters"
        [listed] = json.loads(edge_agent("event", "list", "--config", config, "--json").stdout)
        assert (listed["id"], listed["release"]) == ("filters", True)
        peer.publish(EVENTS, {"cancel": "filters"})
        peer.next(COMMAND, lambda each: each["setpoints"])
    assert "cancelled by MQTT" in edge_agent("event", "list", "--config", config, "--all").stdout
    assert "no pending event" in edge_agent("event", "cancel", "filters", "--config", config).stderr


@pytest.mark.parametrize(
    ("length", "minutes"),
    [
        ("90min", 90),
        ("45 minutes", 45),
        ("2h30m", 150),
        ("1 hour 5 mins", 65),
        ("3d", 4_320),
        ("2 days", 2_880),
    ],
)
def test_a_length_may_spell_out_its_units(length, minutes):
    assert span(None, None, length, "UTC", START) == (START, START + 60 * minutes)
