import json
import ssl

import numpy as np
import pytest
import trustme
from pydantic import ValidationError

from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.links.weather import FORECAST, endpoints, fetch
from edge_agent.sensing.feeds import FeedError
from tests.offline import START
from tests.weather_server import WeatherServer

KEY, PLACE = "s3cret key/1", {"latitude": 40, "longitude": 116.3}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("EDGE_WEATHER_API_KEY", KEY)
    with WeatherServer(START) as server:
        yield server


def fetched(server, timeout_s=5, **keys):
    return fetch(WeatherSettings(url=server.url, **PLACE, **keys), server.url, FORECAST, timeout_s)


def test_a_forecast_is_asked_for_by_place_and_key(server):
    settings = WeatherSettings(url=server.url, air_quality_url=f"{server.url}/air", **PLACE)
    outlook = {name: each for pair in endpoints(settings) for name, each in fetch(settings, *pair).items()}
    assert {name: series.at(np.array([START + 7200]))[0] for name, series in outlook.items()} == {
        "outdoor_temperature": 25,
        "outdoor_humidity": 60,
        "irradiance": 400,
        "outdoor_pm25": 35,
    }
    assert outlook["irradiance"].times[0] == START - 1800 and outlook["irradiance"].source == "fetched"
    asked = {"latitude": "40.0", "longitude": "116.3", "timeformat": "unixtime", "apikey": KEY}
    assert all(asked.items() <= query.items() for query in server.requests)


def test_the_replys_own_units_are_used(server):
    hourly = {
        "time": [START],
        "temperature_2m": [50],
        "relative_humidity_2m": [None],
        "shortwave_radiation": [0],
    }
    server.answer = (
        200,
        {},
        json.dumps({"hourly": hourly, "hourly_units": {"temperature_2m": "°F"}}).encode(),
    )
    assert fetched(server)["outdoor_temperature"].values == pytest.approx([10])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((400, {}, json.dumps({"reason": f"Bad key {KEY}"}).encode()), r"status 400: Bad key \*\*\*"),
        ((429, {}, b"slow down"), "status 429; raise weather.fetch_every_s"),
        ((302, {"Location": "/elsewhere"}, b""), "status 302"),
        ((200, {}, b'{"hourly": {"time": [1783900800, Unexpected error'), "has no hourly temperature_2m"),
        ((200, {}, b"[" * 100_000), "has no hourly"),
        ((200, {}, b" " * 600_000), "over 500,000 bytes"),
        (lambda handler: handler.wfile.write(handler.requestline.encode() + b"\r\n"), "check the URL"),
    ],
    ids=["refused", "limited", "moved", "broken off", "deep", "large", "echo"],
)
def test_a_bad_reply_is_named_without_the_key(server, answer, cause):
    server.answer = answer
    with pytest.raises(FeedError, match=cause) as error:
        fetched(server)
    assert "s3cret" not in str(error.value) and len(server.requests) == 1


def test_a_reply_that_drips_for_ever_is_given_up(server):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not server.closing.wait(0.01):
            handler.wfile.write(b" ")

    server.answer = drip
    with pytest.raises(FeedError, match="timed out"):
        fetched(server, timeout_s=0.2)


def test_the_certificate_is_verified(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with WeatherServer(START, context) as server:
        with pytest.raises(FeedError, match="CERTIFICATE_VERIFY_FAILED"):
            fetched(server)
        assert "outdoor_temperature" in fetched(server, ca_file=tmp_path / "ca.pem")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"url": "http://127.0.0.1:1/v1"}, "set latitude and longitude"),
        ({"url": "http://127.0.0.1:1/v1?apikey=1", **PLACE}, "EDGE_WEATHER_API_KEY"),
        ({"url": "file:///forecast.json", **PLACE}, "must look like https"),
        ({"topic": "weather/#"}, "no wildcard"),
    ],
)
def test_a_mistake_in_the_config_is_named(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        WeatherSettings(**keys)


def test_nothing_is_fetched_unless_a_url_is_set():
    assert endpoints(WeatherSettings(**PLACE)) == []
