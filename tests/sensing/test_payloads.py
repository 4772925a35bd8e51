import json
from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from edge_agent.daemon.subscriptions import disjoint
from edge_agent.sensing.payloads import MAX_PAYLOAD_BYTES, MAX_RECORDS, Parser
from edge_agent.sensing.settings import SensorSettings, presets
from edge_agent.sensing.stamps import parse_stamp
from tests.sensing.devices import CASES, T

SHANGHAI = ZoneInfo("Asia/Shanghai")


def parse(payload, **entry):
    causes = []
    return Parser(SensorSettings(topic="t", **entry), SHANGHAI).parse(payload, T, causes.append), causes


@pytest.mark.parametrize(("entry", "payload", "values", "stamp"), CASES)
def test_devices_are_read_through_config_alone(entry, payload, values, stamp):
    records, _ = parse(payload, **entry)
    assert {name: value for _, _, found in records for name, value in found.items()} == pytest.approx(values)
    assert {time and round(time) for time, _, _ in records} == {stamp}


def test_every_preset_has_a_case():
    named = [entry.get("preset", []) for entry, *_ in CASES]
    assert {name for names in named for name in ([names] if isinstance(names, str) else names)} == set(
        presets()
    )


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("-1", "impossible"),
        ("1e999", "not_a_number"),
        ("NaN", "not_a_number"),
        ("nan", "not_a_number"),
        ("-nan", "not_a_number"),
        ("inf", "not_a_number"),
        ("999.9", "sentinel"),
        ("65535", "sentinel"),
        ("true", "not_a_number"),
        ('"high"', "not_a_number"),
        ("[1]", "not_a_number"),
    ],
)
def test_a_bad_value_is_counted_and_costs_no_other(value, cause):
    assert parse(f'{{"temperature": 20, "pm25": {value}}}'.encode()) == (
        [(None, 0, {"temperature": 20})],
        [cause],
    )


def test_the_code_of_a_saturated_dust_sensor_is_an_ordinary_level_of_co2():
    assert parse(b'{"co2": 999.9, "pm25": 999.9}') == ([(None, 0, {"co2": 999.9})], ["sentinel"])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "unreadable"),
        (b"Offline", "unreadable"),
        (b"\xff\xfe", "unreadable"),
        (b'{"temperature": 20, "x": ' + b"[" * 300 + b"]" * 300 + b"}", "unreadable"),
        (b'{"temp": 20, "Temperature": 20}', "no_reading"),
        (b'{"temperature": 20, "time": "yesterday"}', "bad_time"),
        (b'{"temperature": 20, "time": "2026-09-21"}', "bad_time"),
        (b" " * MAX_PAYLOAD_BYTES + b'{"temperature": 20}', "too_large"),
        (json.dumps([{"co2": 500}] * (MAX_RECORDS + 1)).encode(), "too_large"),
    ],
    ids=range(9),
)
def test_a_bad_message_gives_its_cause_and_no_reading(payload, cause):
    records, causes = parse(payload)
    assert (records, causes[0]) == ([], cause)


def test_a_unit_that_is_not_known_is_never_assumed():
    assert parse(b'[{"n": "humidity", "u": "g/m3", "v": 9}]', preset="senml")[1][0] == "unknown_unit"


def test_senml_times_relative_to_now_are_ages_and_not_stamps():
    assert parse(b'[{"n": "co2", "t": -60, "v": 500}]', preset="senml")[0] == [(None, 60, {"co2": 500})]


@given(st.integers(1_300_000_000, 4_000_000_000), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_every_spelling_of_a_time_means_the_same(seconds, scale):
    local = datetime.fromtimestamp(seconds, ZoneInfo("Europe/Paris"))
    for stamp in (seconds * scale, str(seconds * scale), local.isoformat(), f"{local:%Y-%m-%d %H:%M:%S}"):
        assert parse_stamp(stamp, ZoneInfo("Europe/Paris"), seconds) == pytest.approx(seconds, abs=1e-3)


@given(
    st.integers(1_300_000_000, 3_000_000_000),
    st.sampled_from(
        ["%Y/%m/%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d-%b-%y %H:%M:%S %Z"]
    ),
)
def test_a_stamp_with_slashes_means_the_day_that_is_near(seconds, form):
    zone = ZoneInfo("America/Chicago")
    assert parse_stamp(datetime.fromtimestamp(seconds, zone).strftime(form), zone, seconds + 60) == seconds


def test_a_day_that_cannot_be_told_from_its_month_is_refused():
    with pytest.raises(ValueError, match="day cannot be told"):
        parse_stamp("02/03/2026 08:00", ZoneInfo("UTC"), 1_792_888_200)


@pytest.mark.parametrize("now", [1_792_888_200, 1_792_891_800])
def test_the_repeated_hour_is_the_one_nearer_to_now(now):
    assert parse_stamp("2026-10-25T02:30:00", ZoneInfo("Europe/Paris"), now + 2) == now


FILTERS = st.builds(
    lambda levels, open_ended: "/".join(levels + ["#"] * open_ended) or "#",
    st.lists(st.sampled_from(["a", "b", "+"]), max_size=3),
    st.booleans(),
)


@given(st.lists(FILTERS, max_size=5))
def test_disjoint_filters_match_each_wanted_topic_once(filters):
    merged = disjoint(filters)
    for topic in ("/".join(levels) for count in (1, 2, 3, 4) for levels in product("abc", repeat=count)):
        wanted = any(topic_matches_sub(each, topic) for each in filters)
        assert wanted <= sum(topic_matches_sub(each, topic) for each in merged) <= 1
