"""A forecast from a server that answers as Open-Meteo does.

The API key goes in the query, as that service wants it. So no message here quotes the query, and a redirect,
which could carry the key to another host, is not followed.
"""

import json
import ssl
import time
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote_plus, urlencode
from urllib.request import HTTPRedirectHandler, HTTPSHandler, build_opener

import numpy as np

from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.core.outlook import Outlook
from edge_agent.core.secrets import secret
from edge_agent.sensing.feeds import LATEST, FeedError, numbers, outlook_of

# The server's names, and the series that they give.
FORECAST = {
    "temperature_2m": "outdoor_temperature",
    "relative_humidity_2m": "outdoor_humidity",
    "shortwave_radiation": "irradiance",
}
AIR_QUALITY = {"pm2_5": "outdoor_pm25"}
FORECAST_DAYS = 5  # from the last midnight, so that a forecast still covers the plan when it goes stale
MAX_REPLY_BYTES = 500_000  # five days take about 4 kB
TIMEOUT_S = 15
_KEY_REMEDY = "check EDGE_WEATHER_API_KEY"
_REMEDIES = {401: _KEY_REMEDY, 403: _KEY_REMEDY, 429: "raise weather.fetch_every_s"}


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def endpoints(settings: WeatherSettings) -> list[tuple[str, Mapping[str, str]]]:
    """Each configured URL, with the variables to ask it for. One server may give them all."""
    if settings.url and settings.url == settings.air_quality_url:
        return [(settings.url, FORECAST | AIR_QUALITY)]
    pairs = ((settings.url, FORECAST), (settings.air_quality_url, AIR_QUALITY))
    return [(url, variables) for url, variables in pairs if url]


def fetch(
    settings: WeatherSettings, url: str, variables: Mapping[str, str], timeout_s: float = TIMEOUT_S
) -> Outlook:
    """Raises FeedError, and nothing else, whatever the server does."""
    key = secret("weather-api-key")
    query = {
        "latitude": settings.latitude,
        "longitude": settings.longitude,
        "hourly": ",".join(variables),
        "forecast_days": FORECAST_DAYS,
        "timeformat": "unixtime",  # its local times keep today's offset across a change of the clocks
    } | ({"apikey": key} if key else {})
    try:
        return _outlook(_get(f"{url}?{urlencode(query, safe=',')}", settings, timeout_s), variables)
    except FeedError as error:
        text = str(error).replace(key, "***").replace(quote_plus(key), "***") if key else str(error)
        raise FeedError(" ".join(text.split())[:300]) from None


def _get(url: str, settings: WeatherSettings, timeout_s: float) -> bytes:
    deadline = time.monotonic() + timeout_s
    try:
        context = ssl.create_default_context(cafile=settings.ca_file) if url.startswith("https") else None
    except OSError as error:
        raise FeedError(f"{settings.ca_file}: {error.strerror}; name a readable PEM file") from None
    try:
        try:
            with build_opener(_NoRedirects, HTTPSHandler(context=context)).open(
                url, timeout=timeout_s
            ) as reply:
                return _body(reply, deadline)
        except HTTPError as refusal:
            with refusal:
                reason = _reason(_body(refusal, deadline))
            remedy = _REMEDIES.get(refusal.code, "check the URL" if refusal.code < 500 else "try again later")
            raise FeedError(f"status {refusal.code}{reason}; {remedy}") from None
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise FeedError(f"{cause}; check the URL, and that the gateway can reach it") from None


def _body(reply: HTTPResponse | HTTPError, deadline: float) -> bytes:
    body = bytearray()
    while part := reply.read1(65_536):
        body += part
        if len(body) > MAX_REPLY_BYTES:
            raise FeedError(f"the reply is over {MAX_REPLY_BYTES:,} bytes; check the URL")
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    return bytes(body)


def _reason(body: bytes) -> str:
    try:
        return f": {json.loads(body)['reason']}"
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""


def _outlook(body: bytes, variables: Mapping[str, str]) -> Outlook:
    try:
        reply = json.loads(body)
        hourly, units = reply["hourly"], reply.get("hourly_units", {})
        times = np.nan_to_num(numbers("time", hourly["time"])).clip(0, LATEST + 1).astype(np.int64)
        columns = {
            f"{series} ({units.get(name, '')})": numbers(name, hourly[name])
            for name, series in variables.items()
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise FeedError(f"the reply has no hourly {', '.join(variables)}; check the URL") from None
    return outlook_of(times, columns, "fetched")
