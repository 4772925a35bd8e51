"""What the config says about a place's sensors and inhibit inputs."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, Field, model_validator

from edge_agent.core.channels import CHANNELS, METERS
from edge_agent.core.schema import Strict
from edge_agent.sensing.units import conversion


@cache
def presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))


def _path(text: str) -> str:
    try:
        jmespath.compile(text)
    except JMESPathError:
        raise ValueError(
            f"{text!r} is not a JMESPath; put a key with dots, dashes, colons or Chinese in double quotes"
        ) from None
    return text


def _topic_filter(topic: str) -> str:
    levels = topic.split("/")
    partial = any(len(level) > 1 and {"+", "#"} & set(level) for level in levels)
    if partial or "#" in levels[:-1] or not topic.isprintable():
        raise ValueError("not an MQTT topic; + stands for one whole level, and # only for the last")
    return topic


def has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


JsonPath = Annotated[str, AfterValidator(_path)]
TopicFilter = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_topic_filter)]


class ChannelSource(Strict):
    """Where a channel's value is in a record, and how it becomes canonical."""

    path: JsonPath = Field("@", description="The JMESPath of the value. `@` is the whole record.")
    unit: str | None = Field(
        None,
        description="The unit after scaling. The default is the channel's own unit, or kWh for a meter's "
        "total.",
    )
    unit_path: JsonPath | None = Field(
        None, description="The JMESPath of the unit, if the payload states it."
    )
    scale: float = Field(1, description="`value = raw × scale + offset`.")
    offset: float = Field(0, description="See `scale`.")
    signed_bits: Literal[16, 32] | None = Field(
        None, description="Reads an unsigned register of this width as a signed number, before scaling."
    )
    sentinels: tuple[float, ...] = Field((), description="Raw values that mean that there is no reading.")
    total: bool = Field(False, description="`true` if a passenger counter or a meter sends a running total.")
    wraps_at: int | None = Field(None, gt=1, description="The raw value at which that total wraps to 0.")

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: object) -> object:
        return {"path": given} if isinstance(given, str) else given


class SensorSettings(Strict):
    topic: TopicFilter = Field(description="The MQTT topic. It may have the wildcards `+` and `#`.")
    preset: str | tuple[str, ...] = Field(
        (), description="The name of a device preset, or several. The entry's own keys override the preset's."
    )
    format: Literal["json", "number", "senml", "line"] = Field(
        "json", description="The format of the payload. `line` is InfluxDB line protocol."
    )
    records: JsonPath | None = Field(
        None,
        description="The JMESPath of the list of records, if one message holds several. The other paths "
        "then start at each record.",
    )
    time: JsonPath | None = Field(
        None,
        description="The JMESPath of the timestamp. If `channels` is set, a timestamp is read only with "
        "this key.",
    )
    channels: dict[str, ChannelSource] = Field(
        default_factory=dict,
        description="Where each channel's value is. A text in place of the table is the `path`. Without "
        "this key, the payload must use the channels' own names.",
    )
    max_age_s: float = Field(
        0,
        ge=0,
        le=86_400,
        description="For a sensor that reports slowly or only on change: how long its last value is held.",
    )
    stuck_after_s: float | None = Field(
        None,
        ge=0,
        description="A value that has not changed for this long is rejected as stuck. The default depends "
        "on the channel, and 0 turns the check off.",
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_presets(cls, given: object) -> object:
        if not isinstance(given, dict) or not isinstance(given.get("channels", {}), dict):
            return given
        names = given.get("preset", ())
        merged: dict[str, Any] = {"channels": {}}
        for layer in [*map(_preset, names if isinstance(names, list | tuple) else [names]), given]:
            merged |= layer | {"channels": merged["channels"] | layer.get("channels", {})}
        return merged

    @model_validator(mode="after")
    def _channels_make_sense(self) -> Self:
        if self.format == "number" and len(self.channels) != 1:
            raise ValueError("a bare number needs exactly one channel, such as channels.co2 = {}")
        for name, source in self.channels.items():
            if name not in CHANNELS:
                raise ValueError(f"unknown channel {name!r}; use one of {', '.join(CHANNELS)}")
            if source.unit is not None:
                conversion(name, source.unit, source.total)
            if source.total and not (CHANNELS[name].summed or name in METERS):
                raise ValueError(f"only passengers, {', '.join(METERS)} can be a total")
            if source.wraps_at and not source.total:
                raise ValueError("wraps_at needs total = true")
            if source.wraps_at and source.unit_path and name in METERS:
                raise ValueError("wraps_at needs a fixed unit; give unit in place of unit_path")
        return self

    def wraps_at_kwh(self, meter: str) -> float | None:
        """`wraps_at` counts in the raw register's steps."""
        source = self.channels[meter]
        kwh = conversion(meter, source.unit or "kWh", total=True)[0] * abs(source.scale)
        return source.wraps_at * kwh if source.wraps_at else None


def _preset(name: object) -> dict[str, Any]:
    if not isinstance(name, str) or name not in presets():
        raise ValueError(f"unknown preset {name!r}; use one of {', '.join(presets())}")
    return presets()[name]


class InhibitSettings(Strict):
    """A fire, smoke-mode or operator contact. Anything but a `clear` value inhibits."""

    topic: TopicFilter = Field(description="The contact's MQTT topic, with no wildcard.")
    path: JsonPath | None = Field(
        None, description="The JMESPath of the value in a JSON payload. The default is the whole payload."
    )
    clear: tuple[str, ...] = Field(
        ("0", "false", "off", "clear", "normal"),
        description="The values that mean that there is no alarm. They are compared as text, in any letter "
        "case.",
    )
    max_age_s: float | None = Field(
        None,
        gt=0,
        description="For a contact that repeats its state: a silence of this length inhibits the zone.",
    )

    @model_validator(mode="after")
    def _one_contact(self) -> Self:
        if has_wildcard(self.topic):
            raise ValueError("an inhibit topic takes no wildcard; give each contact an entry of its own")
        return self
