"""The InfluxDB measurements, as line protocol with times in ms."""

import math
from collections.abc import Mapping

import numpy as np

from edge_agent.control.mpc.consequences import PlannedPower
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.channels import READ_BACK
from edge_agent.core.times import iso
from edge_agent.forecasting.forecast import QUANTILES, Forecast
from edge_agent.messages import DECIMALS, AnyCommand
from edge_agent.sensing.steps import Step

LEAD_STEPS = (1, 6, 12, 24)
Field = float | int | bool | str | None
# Not the client's `Point`, which lets a line break through and costs ten times as much.
_TAG_ESCAPES = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ "})
_TEXT_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": " ", "\r": " "})


class Points:
    """The lines of one place, or of the whole station. Any place's name goes in the tag `zone`."""

    def __init__(self, station: str, place: str | None = None) -> None:
        tags = {"station": station, "zone": place}
        self._tags = "".join(f",{key}={name.translate(_TAG_ESCAPES)}" for key, name in tags.items() if name)

    def reading(self, step: Step) -> str:
        counts = {f"{name}_count": count for name, count in step.counts.items()}
        return self._line("reading", step.time, {n: float(v) for n, v in step.values.items()} | counts)

    def forecast(self, forecast: Forecast) -> tuple[list[str], list[str]]:
        """The newest curve, and the same at fixed leads."""
        if not (tails := self._forecast_tails(forecast)):
            return [], []
        leads = [lead for lead in sorted({*LEAD_STEPS, len(tails)}) if lead <= len(tails)]
        return (
            [f"forecast{tail}" for tail in tails],
            [f"forecast_lead,lead_min={lead * forecast.step_s / 60:g}{tails[lead - 1]}" for lead in leads],
        )

    def days_ahead(self, forecast: Forecast) -> list[str]:
        return [f"forecast_days{tail}" for tail in self._forecast_tails(forecast)]

    def _forecast_tails(self, forecast: Forecast) -> list[str]:
        """A line for each step, without its measurement."""
        if not forecast.bands:
            return []
        template = ",".join(f"{name}_{quantile}=%r" for name in forecast.bands for quantile in QUANTILES)
        rows = np.hstack(list(forecast.bands.values())).round(DECIMALS).tolist()
        labels = _fields({"issued_at": iso(forecast.issued_at), "source": forecast.source})
        return [
            f"{self._tags} {template % tuple(row)},{labels} {time * 1000}"
            for time, row in zip(forecast.times, rows, strict=True)
        ]

    def setpoint(self, setpoint: Setpoint) -> str:
        fields = {name: float(getattr(setpoint, name)) for name in READ_BACK}
        return self._line("setpoint", setpoint.time, fields | {"reason": setpoint.reason})

    def plant_setpoint(self, time: int, values: Mapping[str, float]) -> str:
        return self._line("setpoint", time, {name: float(value) for name, value in values.items()})

    def planned_power(self, power: PlannedPower) -> list[str]:
        return [self._line("planned_power", time, fields) for time, fields in power.by_hour(DECIMALS).items()]

    def bill(self, time: float, fields: Mapping[str, float]) -> str:
        return self._line("bill", time, fields)

    def command(self, time: float, command: AnyCommand, model: str | None) -> str:
        fields = command.model_dump(include={"epoch", "sequence", "reason", "valid_until"})
        fields |= command.setpoints.model_dump() if command.setpoints else {}
        return self._line(
            "command", time, fields | {"released": not command.setpoints, "model": model or "none"}
        )

    def health(self, time: float, fields: Mapping[str, Field]) -> str:
        return self._line("health", time, fields)

    def _line(self, measurement: str, time: float, fields: Mapping[str, Field]) -> str:
        return f"{measurement}{self._tags} {_fields(fields)} {round(time * 1000)}"


def _fields(fields: Mapping[str, Field]) -> str:
    return ",".join(f"{name}={text}" for name, value in fields.items() if (text := _field(value)))


def _field(value: Field) -> str | None:
    if isinstance(value, str):
        return f'"{value.translate(_TEXT_ESCAPES)}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value}i"
    return repr(float(value)) if value is not None and math.isfinite(value) else None
