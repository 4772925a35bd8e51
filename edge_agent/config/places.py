"""The tables of the places: each adds its sensors and its files to the settings that control reads."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import AirHandler, Chiller, Meter
from edge_agent.core.schema import LocalPath
from edge_agent.sensing.settings import InhibitSettings, SensorSettings

MAX_SILENCE_S = 1_800


def _each_once(sensors: tuple[SensorSettings, ...]) -> tuple[SensorSettings, ...]:
    if any(sensor in sensors[:index] for index, sensor in enumerate(sensors)):
        raise ValueError("one entry stands twice and would be counted twice; remove one")
    return sensors


Sensors = Annotated[tuple[SensorSettings, ...], Field(max_length=200), AfterValidator(_each_once)]


class ZoneConfig(ControlSettings):
    bundle: LocalPath | None = Field(
        None,
        description="The folder of the trained forecast model. Without a model there, a baseline makes the "
        "forecasts.",
    )
    building_model: LocalPath | None = Field(
        None,
        description="The folder of the building model, for a zone with no `meter`. The default is "
        "`<state_dir>/buildings/<zone>`.",
    )
    sensors: Sensors = Field(
        (),
        description="One entry for each MQTT topic that carries readings. A zone needs one unless a "
        "controller feeds it.",
    )
    max_silence_s: int = Field(
        MAX_SILENCE_S,
        ge=1,
        le=86_400,
        description="How long control may continue on a temperature or CO2 value that `max_age_s` holds.",
    )
    inhibit: tuple[InhibitSettings, ...] = Field(
        (),
        description="Fire, smoke-mode or operator contacts that release the zone to the plant's own control.",
    )
    expected_passengers: LocalPath | None = Field(
        None,
        description="A CSV file with the columns `time,zone,passengers`. It is read again whenever it "
        "changes.",
    )

    @model_validator(mode="after")
    def _owns_its_model(self) -> Self:
        if self.meter and self.building_model:
            raise ValueError(f"it has a meter, so building_model belongs under meters.{self.meter}")
        return self


class AirHandlerConfig(AirHandler):
    sensors: Sensors = Field(
        (), description="The topics of its read-backs and its measured airflows and supply temperature."
    )


class ChillerConfig(Chiller):
    sensors: Sensors = Field((), description="The topic of its `chilled_water_setpoint` read-back.")


class MeterConfig(Meter):
    building_model: LocalPath | None = Field(
        None,
        description="The folder of the system's building model. The default is "
        "`<state_dir>/buildings/<meter>`.",
    )
    sensors: Sensors = Field((), description="The topics of `power_kw`, `plant_kw` and `fuel_kw`.")


class WeatherConfig(WeatherSettings):
    sensors: Sensors = Field((), description="The topics of the outdoor sensors that serve every zone.")
