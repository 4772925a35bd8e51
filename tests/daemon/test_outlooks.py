"""Weather and prices, from their feeds to the outlook that a cycle is given."""

import json
import re
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.control.tariff_settings import Tariff
from edge_agent.sensing.feeds import PRICES, WEATHER, parse_csv, parse_json
from edge_agent.storage.database import StoreError
from edge_agent.storage.outlooks import OutlookStore, read_prices
from tests.daemons import PLAN, STATUS, Agent, edge_agent, write_config
from tests.offline import START, Rig
from tests.servers import wait_for
from tests.weather_server import WeatherServer

HOUR, NAN = 3600, np.nan
PUSHED = '[weather]\ntopic = "weather"\n'
FETCHED = 'url = "{}"\nlatitude = 40\nlongitude = 116\n'
DAY_AHEAD = 'tariff = { per_kwh = 9, day_ahead = { topic = "prices", scale = 2, plus_per_kwh = 0.5 } }'


def hourly(first_hour=0, start=START, **lists):
    return {"start": start + first_hour * HOUR, "step_s": HOUR, **lists}


def outlook(rig):
    return rig.gateway.outlooks.for_tariff(rig.config.zones["hall"].tariff, rig.clock.now())


def at(series, *hours):
    return pytest.approx(series.at(START + np.array([round(HOUR * hour) for hour in hours])), nan_ok=True)


def alarms_after(rig, hours=0):
    rig.clock.advance(hours * HOUR)
    rig.step()
    return {alarm.kind: str(alarm) for alarm in rig.gateway.alarms.at("")}


def test_a_newer_forecast_replaces_the_older_from_its_start_and_survives_a_restart(tmp_path):
    rig = Rig(tmp_path, extra=PUSHED)
    rig.send(hourly(temperature=[10] * 48, pm25=[30] * 48), "weather")
    rig.send(hourly(1, temperature=[20] * 24), "weather")
    for _ in range(2):
        assert at(outlook(rig)["outdoor_temperature"], 0, 0.5, 24, 30) == [10, 15, 20, NAN]
        assert at(outlook(rig)["outdoor_pm25"], 30) == [30]
        rig.restart()
    assert alarms_after(rig) == {}


def test_a_bad_message_raises_an_alarm_and_replaces_nothing(tmp_path):
    rig = Rig(tmp_path, extra=PUSHED)
    rig.send(hourly(temperature=[10] * 48), "weather")
    assert rig.send(hourly(temperature=[283] * 48), "weather")
    assert "weather on weather: outdoor_temperature cannot be 283" in alarms_after(rig)["feed-unreadable"]
    assert at(outlook(rig)["outdoor_temperature"], 5) == [10]
    rig.send(hourly(temperature=[11] * 48), "weather")
    assert alarms_after(rig) == {}


def test_a_forecast_goes_stale_though_the_broker_sends_it_again(tmp_path):
    rig, week = Rig(tmp_path, extra=PUSHED), hourly(temperature=[10] * 168)
    rig.send(week, "weather")
    assert alarms_after(rig, 35) == {} and outlook(rig)
    rig.restart()
    rig.send(week, "weather", retain=True)
    assert "no new outdoor_temperature since 2026-07-13T00:00" in alarms_after(rig, 2)["weather-stale"]
    assert not outlook(rig)


def test_a_series_that_stops_alone_is_named_and_later_forgotten(tmp_path):
    rig, seen = Rig(tmp_path, extra=PUSHED), []
    rig.send(hourly(pm25=[30] * 24), "weather")
    for day in range(10):
        rig.send(hourly(24 * day, temperature=[day] * 48), "weather")
        seen.append(alarms_after(rig, 24).get("weather-stale", ""))
    rig.restart()
    assert "no outdoor_pm25 after" in seen[0] and not seen[-1] and alarms_after(rig) == {}


@pytest.mark.parametrize("message", [None, hourly(9000, temperature=[1, 2], per_kwh=[1])])
def test_feeds_with_nothing_for_the_present_raise_alarms_within_the_hour(tmp_path, message):
    rig = Rig(tmp_path, zone=DAY_AHEAD, extra=PUSHED)
    assert alarms_after(rig) == {}
    for topic in ("weather", "prices") if message else ():
        rig.send(message, topic)
    assert set(alarms_after(rig, 1.1)) == {"weather-stale", "prices-stale"}


def test_prices_are_marked_up_run_out_and_stay_for_reports(tmp_path):
    rig = Rig(tmp_path, zone=DAY_AHEAD)
    rig.send(hourly(per_kwh=[1] * 24), "prices")
    rig.send(hourly(24, per_kwh=[-1] * 24), "prices")
    rig.send(hourly(2, per_kwh=[None, 3]), "prices")  # a correction
    paid = [2.5, 6.5, 2.5, -1.5, NAN]
    assert at(outlook(rig)["per_kwh"], 2, 3, 4, 47.9, 48) == paid
    assert alarms_after(rig, 47) == {}
    assert "no per_kwh after 2026-07-15T00:00" in alarms_after(rig, 1)["prices-stale"] and not outlook(rig)
    rig.clock.advance(100 * 24 * HOUR)
    rig.send(hourly(2448, per_kwh=[1] * 24), "prices")
    stored = read_prices(tmp_path / "state", rig.config.zones["hall"].tariff.day_ahead)
    assert at(stored, 2, 3, 4, 47.9, 48) == paid


MESSAGES = st.tuples(st.integers(0, 60), st.lists(st.none() | st.integers(0, 3), min_size=1, max_size=12))


@settings(max_examples=15)
@given(st.lists(MESSAGES, min_size=2, max_size=6))
def test_each_hour_has_its_newest_price_and_a_restart_changes_nothing(tmp_path_factory, messages):
    rig, newest = Rig(tmp_path_factory.mktemp("rig"), zone=DAY_AHEAD, extra=PUSHED), {}
    for first, values in [*messages, (70, [1, 1])]:
        for topic in ("weather", "prices"):
            rig.send(hourly(first, per_kwh=values, temperature=values), topic)
        newest |= {first + n: 2 * value + 0.5 for n, value in enumerate(values) if value is not None}
    hours, before = np.arange(0, 75, 0.5), outlook(rig)
    assert at(before["per_kwh"], *hours) == [newest.get(int(hour), NAN) for hour in hours]
    rig.restart()
    for name, series in before.items():
        assert at(outlook(rig)[name], *hours) == series.at(START + (hours * HOUR).astype(int))
    rig.close()


def test_prices_are_acknowledged_only_once_they_are_stored(tmp_path, monkeypatch):
    def fail(*_):
        raise StoreError("disk full")

    rig = Rig(tmp_path, zone=DAY_AHEAD)
    with monkeypatch.context() as patch:
        patch.setattr(OutlookStore, "save", fail)
        assert not rig.send(hourly(per_kwh=[1] * 24), "prices") and outlook(rig)
    rig.clock.advance(2)
    assert rig.gateway.ingest.commit()
    rig.restart()
    assert at(outlook(rig)["per_kwh"], 1) == [2.5]


def test_a_file_is_read_again_when_it_changes(tmp_path):
    rig, file = Rig(tmp_path, extra='[weather]\nfile = "weather.csv"'), tmp_path / "weather.csv"
    assert "No such file" in alarms_after(rig)["feed-unreadable"]
    for value in (10, 12.5, "warm"):
        file.write_text(f"time,temperature\n2026-07-13 08:00,{value}\n2026-07-13 12:00,{value}\n")
        assert bool(alarms_after(rig)) == (value == "warm")
    assert at(outlook(rig)["outdoor_temperature"], 1) == [12.5]


def test_pushed_weather_wins_while_it_lasts_and_a_short_outage_of_the_server_is_no_alarm(tmp_path):
    with WeatherServer(START) as server:
        rig = Rig(tmp_path, extra=PUSHED + FETCHED.format(server.url))
        assert rig.gateway.outlooks.fetch(rig.clock.now())
        rig.send(hourly(temperature=[10] * 3), "weather")
        assert [series.source for series in outlook(rig).values()] == ["pushed", "fetched", "fetched"]
        server.answer = (503, {}, b"")
        assert not rig.gateway.outlooks.fetch(rig.clock.now())
    assert alarms_after(rig, 1) == {}
    assert "status 503" in alarms_after(rig, 1)["feed-unreadable"]
    assert at(outlook(rig)["outdoor_temperature"], 3) == [25]


def test_the_daemon_plans_on_while_the_weather_server_hangs(tmp_path, mosquitto, peer):
    now = int(time.time())
    with WeatherServer(now) as server:
        server.answer = lambda _: server.closing.wait()
        extra = f"[weather]\n{FETCHED.format(server.url)}"
        with Agent(write_config(tmp_path, mosquitto, zone=DAY_AHEAD, extra=extra)) as agent:
            wait_for(lambda: server.requests, "a fetch")
            peer.publish("prices", hourly(start=now, per_kwh=[1]))
            peer.next(PLAN, timeout=10)
            server.closing.set()
            peer.next(STATUS, lambda status: "the feed of weather from" in json.dumps(status))
            assert agent.stop() == 0
    stored = read_prices(tmp_path / "state", Tariff(**tomllib.loads(DAY_AHEAD)["tariff"]).day_ahead)
    assert stored.at(np.array([now])) == [2.5] and len(server.requests) == 1


def test_check_tries_every_feed(tmp_path, mosquitto, peer):
    now = int(time.time())
    peer.publish("prices", hourly(start=now, per_mwh=[80, 120]), retain=True)
    (tmp_path / "old.json").write_text(json.dumps({"times": [1_600_000_000], "temperature": [5]}))
    with WeatherServer(now) as server:
        extra = f'{PUSHED}file = "old.json"\n{FETCHED.format(server.url)}'
        done = edge_agent("check", "--config", write_config(tmp_path, mosquitto, zone=DAY_AHEAD, extra=extra))
    assert done.returncode == 1
    for line in (
        "note weather on weather: no message is retained",
        "old.json: outdoor_temperature ends at 2020-09-13",
        "ok   prices on prices: per_kwh 0.08 to 0.12",
        f"ok   weather from {server.url}: outdoor_temperature 25 to 25",
    ):
        assert line in done.stdout


def test_the_manuals_examples_load():
    page = (Path(__file__).parents[2] / "docs/how-to/weather.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(toml|json|csv)\n(.*?)```", page, re.S)
    for kind, text in blocks:
        if kind != "toml":
            assert {"json": parse_json, "csv": parse_csv}[kind](text.encode(), (*WEATHER, *PRICES), None)
        elif "weather" in (tables := tomllib.loads(text)):
            assert WeatherSettings(**tables["weather"]) != WeatherSettings()
        else:
            assert Tariff(**tables["zones"]["hall"]["tariff"]).day_ahead
    assert {kind for kind, _ in blocks} == {"toml", "json", "csv"}
