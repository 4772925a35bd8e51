"""A cycle's outcome as the plan message, and a zone's status as `health` fields."""

from edge_agent.control.setpoint import Setpoint
from edge_agent.core.channels import READ_BACK
from edge_agent.core.times import iso
from edge_agent.cycle import Outcome
from edge_agent.forecasting.forecast import QUANTILES
from edge_agent.links.points import Field
from edge_agent.messages import DECIMALS, VALID_STEPS, PlanMessage, ZoneStatus


def settings_of(setpoint: Setpoint) -> dict[str, float]:
    return {name: getattr(setpoint, name) for name in READ_BACK}


def plan_message(outcome: Outcome, mode: str, inhibited: bool) -> PlanMessage:
    forecast = outcome.forecast
    times = [iso(time) for time in forecast.times]
    return PlanMessage.model_validate(
        {
            "issued_at": iso(forecast.issued_at),
            "valid_until": iso(forecast.issued_at + VALID_STEPS * forecast.step_s),
            "mode": mode,
            "inhibited": inhibited,
            "source": forecast.source,
            "model": forecast.model,
            "planner": outcome.decision.planner,
            "setpoints": [
                {"time": time, **settings_of(setpoint), "reason": setpoint.reason}
                for time, setpoint in zip(times, outcome.decision.plan, strict=True)
            ],
            "forecasts": {
                name: [
                    dict(zip(QUANTILES, row, strict=True), time=time)
                    for time, row in zip(times, band.round(DECIMALS).tolist(), strict=True)
                ]
                for name, band in forecast.bands.items()
            },
        }
    )


def health_fields(status: ZoneStatus, station_alarms: list[str], unknown_age_s: float) -> dict[str, Field]:
    alarms = station_alarms + status.alarms
    return {
        **status.model_dump(include={"mode", "source", "model", "planner", "cycle_ms"}),
        "data_age_s": float(status.data_age_s.get("temperature", unknown_age_s)),
        **{f"{name}_age_s": age for name, age in status.data_age_s.items()},
        **status.scores,
        "dropped": sum(status.drops.values()),
        **{f"dropped_{cause}": count for cause, count in status.drops.items()},
        "alarm_count": len(alarms),
        "alarms": " | ".join(alarms),
    }
