"""The tables of the station itself and of its two servers. Secrets never stand in them."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, field_validator, model_validator

from edge_agent.core.schema import LocalPath, Strict, written_as


def _name(text: str) -> str:
    # These have no escape in a topic, in line protocol or in Grafana's variables.
    if not text.isprintable():
        raise ValueError("a name cannot hold invisible characters; type it again")
    if re.search(r"[/+#$\\]|^[ .]| $", text):
        raise ValueError("a name cannot hold / + # $ or \\, start with a dot or a space, or end in a space")
    return text


Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_name)]


class StationConfig(Strict):
    name: Name = Field(description="The station's name, in topics and as the `station` tag in InfluxDB.")
    timezone: str = Field(
        description="The IANA time zone, such as `Asia/Shanghai`, of opening hours, tariffs and timestamps "
        "that have no offset. The host's time zone is never used."
    )
    country: Annotated[str, written_as("[A-Za-z]{2,3}", 'a code such as "CN"')] | None = Field(
        None, description="A code such as `CN`. It selects the public holidays and the make-up working days."
    )
    state_dir: LocalPath = Field(
        default=Path("state"),
        validate_default=True,
        description="The folder of the local store, the status file and the building models.",
    )
    step_seconds: int = Field(
        300,
        ge=1,
        le=3_600,
        strict=True,
        description="The length of a step, which is the time between two control cycles. It must divide an "
        "hour.",
    )
    history_days: int = Field(
        730, ge=35, description="How many days of history the store keeps for training."
    )
    store_limit_mb: float = Field(
        2_000,
        ge=1,
        description="The largest size of the store. Above it, the least valuable data is deleted.",
    )
    clock_settle_s: float = Field(
        600, ge=0, description="How long the clock must run steadily after a jump before commands resume."
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; use a name such as Asia/Shanghai") from None
        return name

    @field_validator("step_seconds")
    @classmethod
    def _divides_an_hour(cls, seconds: int) -> int:
        if 3_600 % seconds:
            raise ValueError("must divide an hour evenly, as 60, 300 and 900 do")
        return seconds


class _Server(Strict):
    PORTS: ClassVar[dict[str, int]]  # by scheme; the second is TLS

    url: str = Field(
        description="The server's address: `mqtt://` or `mqtts://` for the broker, and `http://` or "
        "`https://` for InfluxDB. It must hold no password."
    )
    username: str | None = Field(
        None, description="The account's name. An MQTT password and InfluxDB 1 need it."
    )
    ca_file: LocalPath | None = Field(
        None,
        description="The certificate authority to trust, in place of the system's. The server's "
        "certificate and host name are always verified.",
    )
    cert_file: LocalPath | None = Field(None, description="A client certificate, in PEM format.")
    key_file: LocalPath | None = Field(
        None, description="The unencrypted key of `cert_file`, if that file does not hold it."
    )

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        if "@" in url or "?" in url:
            raise ValueError(
                "must hold no credentials or query; set username, and the secret in the environment"
            )
        try:
            parts = urlsplit(url)
            valid = parts.scheme in cls.PORTS and parts.hostname and parts.port != 0
            (parts.hostname or "").encode("idna")
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"must look like {' or '.join(f'{s}://host:{p}' for s, p in cls.PORTS.items())}")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _certificates_need_tls(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError(f"certificates are set but the url has no TLS; use {list(self.PORTS)[1]}://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme.endswith("s")

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or self.PORTS[parts.scheme]


class MqttConfig(_Server):
    PORTS: ClassVar = {"mqtt": 1883, "mqtts": 8883}
    SECRET: ClassVar = "mqtt-password"
    LOGIN_KEYS: ClassVar = "mqtt.username and EDGE_MQTT_PASSWORD"

    client_id: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="It must be unique on the broker. The default is `station-edge-<station name>`.",
    )
    accept_events: bool = Field(
        False, description="Whether operators' events are also accepted from the broker."
    )


class InfluxConfig(_Server):
    PORTS: ClassVar = {"http": 8086, "https": 8086}

    bucket: str = Field(
        min_length=1,
        description="The bucket, or the database on InfluxDB 1 and 3. The agent does not create it.",
    )
